use seawall::{Error, Pipeline, Reason, Registry, resilient};

use crate::support::*;

#[resilient(name = name)]
fn ask(name: &str, service: &Flaky) -> Result<u32, Trouble> {
    service.ask()
}

fn attempts(name: &str) -> u32 {
    let service = Flaky::failing(100);
    ask(name, &service).unwrap_err();
    service.calls()
}

/// One test, as each step changes the registry that the others would see.
#[test]
fn a_name_follows_the_installed_registry_and_is_never_unguarded() {
    #[resilient("mail", fallback = why)]
    fn send() -> Result<String, ()> {
        Ok("sent".into())
    }

    fn why(error: Error<()>) -> Result<String, ()> {
        Ok(format!("{error:#}"))
    }

    let (registry, unguarded) = (registry(), Pipeline::builder);
    Registry::standard().install().unwrap_err();
    let plain = registry.settings();
    let events = registry.events().notable().buffer(10_000);

    let service = Flaky::failing(0);
    assert_eq!(
        ask("mail", &service),
        Err(Trouble::Refused(Reason::Undeclared))
    );
    assert_eq!(service.calls(), 0);
    let cause = "the registry has no valid settings for that name";
    assert_eq!(
        send().unwrap(),
        format!("pipeline `mail` does not exist: {cause}")
    );
    let heard = events
        .drain()
        .into_iter()
        .filter(|it| it.policy() == "mail");
    assert_eq!(heard.count(), 2);

    registry
        .reconfigure(plain.clone().defaults(three_attempts()))
        .unwrap();
    assert_eq!((attempts("mail"), send().unwrap().as_str()), (3, "sent"));

    registry
        .reconfigure(plain.clone().pipeline("mail", unguarded()))
        .unwrap();
    assert_eq!(
        [attempts("mail"), attempts("retrying"), attempts("mail")],
        [1, 3, 1]
    );

    let other = unguarded()
        .build_with_clock("mail", registry.clock())
        .unwrap();
    registry.insert(&other);
    assert_eq!([attempts("mail"), attempts("mail")], [1, 1]);
    assert_eq!(other.metrics().failed, 2);

    registry.reconfigure(plain).unwrap();
    registry.remove("mail");
    assert_eq!(attempts("mail"), 0);
}
