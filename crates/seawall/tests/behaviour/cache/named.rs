use seawall::Registry;

use super::*;

fn names(registry: &Registry) -> Vec<String> {
    let caches = registry.caches();
    caches.iter().map(|it| it.name().to_owned()).collect()
}

#[test]
fn a_declared_cache_is_listed_at_once_and_follows_the_registry() {
    let clock = TestClock::manual();
    let declaring = |settings| Registry::builder().cache("prices", settings);
    let registry = declaring(settings()).build_with_clock(&clock).unwrap();
    assert_eq!(names(&registry), ["prices"]);
    let log = Log::of(registry.events().notable());
    let cache: Prices = registry.cache("prices").unwrap();
    ask(&cache, "tea", 1);
    clock.advance(secs(15));

    registry.reconfigure(declaring(settings())).unwrap();
    registry
        .reconfigure(declaring(settings().time_to_live(secs(20))))
        .unwrap();
    registry
        .reconfigure(declaring(settings().max_entries(0)))
        .unwrap_err();
    assert_eq!(log.lines(), ["cache `prices` took new settings"]);
    assert_eq!(ask(&registry.cache("prices").unwrap(), "tea", 2), 1);
    assert_eq!(registry.caches()[0].metrics().hits, 1);

    registry.reconfigure(Registry::builder()).unwrap();
    assert_eq!((names(&registry).len(), ask(&cache, "tea", 2)), (0, 1));
}

#[test]
fn an_undeclared_name_gets_the_defaults_or_is_refused() {
    let registry = Registry::builder().build().unwrap();
    let error = registry.cache::<u8, u8>("prices").unwrap_err();
    assert!(
        error.to_string().starts_with("there is no cache `prices`"),
        "{error}"
    );

    registry
        .reconfigure(Registry::builder().cache_defaults(settings()))
        .unwrap();
    let cache = registry.cache::<u8, u8>("prices").unwrap();
    assert_eq!(cache.settings().get_max_stale(), secs(20));
    Registry::standard().cache::<u8, u8>("prices").unwrap();
}

#[test]
fn a_name_has_one_type() {
    let registry = Registry::standard();
    registry.cache::<u8, u8>("prices").unwrap();
    assert_eq!(
        registry
            .cache::<u8, bool>("prices")
            .unwrap_err()
            .to_string(),
        "cache `prices`: `type` is `u8` to `bool`, but must be as when it was first asked for"
    );
}

#[test]
fn an_inserted_cache_is_left_alone_until_it_is_declared() {
    let (registry, (cache, _)) = (Registry::standard(), build(settings()));
    assert!(registry.insert_cache(&cache).is_none());
    registry
        .reconfigure(Registry::builder().cache_defaults(Cache::builder()))
        .unwrap();
    assert_eq!(cache.settings().get_time_to_live(), secs(10));
    registry
        .reconfigure(Registry::builder().cache("prices", Cache::builder()))
        .unwrap();
    assert_eq!(cache.settings().get_time_to_live(), secs(60));
}
