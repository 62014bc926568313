//! Policies that several pipelines have in common.

use serde_json::json;

use crate::support::check;
use crate::undoing::{Watched, admitted};

fn file(limit: u32, pipelines: &str) -> String {
    format!(
        "seawall:
  groups.provider.rate-limiter: {{limit-for-period: {limit}, limit-refresh-period: 1h, timeout-duration: 0s}}
  pipelines: {{{pipelines}}}"
    )
}

const BOTH: &str = "chat: {preset: standard, groups: provider}, embed.groups: [provider]";

#[test]
fn a_groups_quota_is_one_through_reloads_and_for_all_keys() {
    let watched = Watched::new(&file(10, BOTH));
    let (chat, embed) = (watched.get("chat"), watched.get("embed"));
    assert_eq!(chat.rate_limiter().unwrap().name(), "provider");
    let key = watched
        .registry
        .keyed::<u8>("embed")
        .unwrap()
        .pipeline(&1)
        .unwrap();
    assert_eq!([&chat, &embed, &key].map(|it| admitted(it, 2)), [2; 3]);

    watched
        .save(&file(10, "chat.retry: {}, embed.retry: {}"))
        .unwrap();
    assert_eq!(admitted(&chat, 20), 20);
    watched.save(&file(8, BOTH)).unwrap();
    assert_eq!([&chat, &embed, &key].map(|it| admitted(it, 100)), [2, 0, 0]);
}

#[test]
fn a_group_replaces_an_inherited_policy_and_reaches_undeclared_names() {
    let text = format!(
        "{}\n  defaults.groups: provider",
        file(3, "free.rate-limiter.enabled: false")
    );
    let watched = Watched::new(&text);
    assert_eq!(
        ["a", "b", "free"].map(|name| admitted(&watched.get(name), 2)),
        [2, 1, 2]
    );

    let checked = check(&format!(
        "{}\n  defaults.rate-limiter.limit-for-period: 99",
        file(3, BOTH)
    ));
    checked.has("embed", "rate-limiter", json!({"limit-for-period": 3}));
    assert_eq!(checked.pipeline("embed")["stages"][0]["group"], "provider");
}

#[test]
fn mistakes_with_groups_are_errors() {
    check(&file(1, "a.groups: provder")).errors(&[(3, "did you mean `provider`?")]);
    check(&file(
        1,
        "a: {groups: provider, rate-limiter.limit-for-period: 5}",
    ))
    .errors(&[(3, "its keys belong there")]);
    let second = |keys: &str| {
        format!(
            "{}\n  groups.other: {{{keys}}}",
            file(1, "a.groups: [provider, other]")
        )
    };
    check(&second("rate-limiter: {}")).errors(&[(3, "both have a `rate-limiter`")]);
    check(&second("preset: standard")).errors(&[(4, "a group holds only policies")]);
    check(&second("bulkhead: {}")).is_clean();
}

#[test]
fn hystrix_commands_share_the_pool_of_their_group() {
    let file = |size: u32| {
        format!(
            "hystrix:
  threadpool.StockClient.coreSize: {size}
  command:
    StockClient#get(Long).circuitBreaker.requestVolumeThreshold: 5
    export.threadPoolKeyOverride: StockClient"
        )
    };
    let watched = Watched::new(&file(3));
    let pool = |name| seawall::Policy::from(&watched.get(name).thread_pool().unwrap());
    for name in ["StockClient#get(Long)", "StockClient#list()", "export"] {
        assert_eq!(pool(name), pool("StockClient"));
    }
    assert_eq!(pool("Users#get()"), pool("Users#list()"));
    assert_ne!(pool("Users#get()"), pool("Orders#get()"));
    assert_ne!(
        watched.get("Users#get()").policies()[0],
        watched.get("Users#list()").policies()[0]
    );

    let size = |name| {
        watched
            .get(name)
            .thread_pool()
            .unwrap()
            .metrics()
            .max_threads
    };
    assert_eq!(["StockClient#get(Long)", "Users#get()"].map(size), [3, 10]);
    watched.save(&file(5)).unwrap();
    assert_eq!(
        ["StockClient#list()", "StockClient#new()"].map(size),
        [5, 5]
    );
}

#[test]
fn a_group_that_had_no_member_during_a_reload_takes_its_settings_with_the_next() {
    let watched = Watched::new(&file(10, "chat.groups: provider"));
    assert_eq!(admitted(&watched.get("chat"), 2), 2);
    let later = format!(
        "{}\n  defaults.groups: provider",
        file(3, "chat.groups: []")
    );
    watched.save(&later).unwrap();
    assert_eq!(admitted(&watched.get("newcomer"), 100), 1);
}

#[test]
fn a_limiter_that_changes_its_group_keeps_what_it_has_spent() {
    let own =
        "chat.rate-limiter: {limit-for-period: 10, limit-refresh-period: 1h, timeout-duration: 0s}";
    let smooth = "chat.rate-limiter: {limits: [10 requests/1h burst 10], timeout-duration: 0s}";
    for own in [own, smooth] {
        let watched = Watched::new(&file(20, own));
        let chat = watched.get("chat");
        assert_eq!(admitted(&chat, 4), 4);
        watched.save(&file(20, "chat.groups: provider")).unwrap();
        assert_eq!(
            (
                chat.rate_limiter().unwrap().metrics().available,
                admitted(&chat, 3)
            ),
            (16, 3)
        );
        watched.save(&file(20, own)).unwrap();
        assert_eq!(admitted(&chat, 100), 3);
        watched.save(&file(20, "chat.groups: provider")).unwrap();
        assert_eq!(admitted(&chat, 100), 10);
    }
}
