//! What shared policies ask of a store, against one that follows a script.

mod breaker;
mod limits;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use futures::channel::oneshot;
use seawall::fleet::{
    Answer, Backend, BreakerLink, BreakerMember, BulkheadLink, Change, Claim, LimiterLink, Member,
    Ruling, Store,
};
use seawall::{Bulkhead, BulkheadSettings, CircuitBreaker, CircuitBreakerSettings};
use seawall::{Pipeline, Policy, RateLimiter, RateLimiterSettings};

use crate::support::Log;

#[derive(Clone, Debug, Default)]
struct Script(Arc<Mutex<Lines>>);

#[derive(Debug, Default)]
struct Lines {
    /// Once they run out, everything is granted.
    answers: VecDeque<Answer>,
    heard: Vec<String>,
    members: Vec<Member>,
    breaker: Option<BreakerMember>,
    forbids_probes: bool,
}

struct Link(Script);

fn scripted() -> (Script, Store) {
    let script = Script::default();
    (script.clone(), Store::new(script))
}

impl Script {
    fn lines(&self) -> MutexGuard<'_, Lines> {
        self.0.lock().unwrap()
    }

    fn will_rule(&self, ruling: Ruling) {
        self.lines().answers.push_back(ruling.into());
    }

    fn will_ponder(&self) -> oneshot::Sender<Ruling> {
        let (rule, ruling) = oneshot::channel();
        let answer = Answer::pending(async { ruling.await.unwrap() });
        self.lines().answers.push_back(answer);
        rule
    }

    /// What its links were told since the last reading.
    fn heard(&self) -> Vec<String> {
        std::mem::take(&mut self.lines().heard)
    }

    fn link(&self, member: Member) -> Box<Link> {
        self.lines().members.push(member);
        Box::new(Link(self.clone()))
    }
}

impl Backend for Script {
    fn rate_limiter(&self, member: Member, _: &RateLimiterSettings) -> Box<dyn LimiterLink> {
        self.link(member)
    }

    fn bulkhead(&self, member: Member, _: &BulkheadSettings) -> Box<dyn BulkheadLink> {
        self.link(member)
    }

    fn circuit_breaker(
        &self,
        breaker: BreakerMember,
        _: &CircuitBreakerSettings,
    ) -> Box<dyn BreakerLink> {
        self.lines().breaker = Some(breaker.clone());
        self.link(breaker.member().clone())
    }
}

impl Link {
    fn note(&self, line: impl Into<String>) {
        self.0.lines().heard.push(line.into());
    }

    fn answer(&self, question: String) -> Answer {
        self.note(question);
        let answer = self.0.lines().answers.pop_front();
        answer.unwrap_or(Ruling::Granted.into())
    }
}

impl LimiterLink for Link {
    fn take(&self, claim: &Claim) -> Answer {
        let (permits, patience) = (claim.permits(), claim.patience());
        self.answer(format!("take {permits} within {patience:.0?}"))
    }

    fn drain(&self) {
        self.note("drain");
    }

    fn available(&self) -> u32 {
        2
    }

    fn reconfigure(&self, settings: &RateLimiterSettings) {
        self.note(format!("limit {}", settings.get_limit()));
    }
}

impl BulkheadLink for Link {
    fn take(&self, claim: &Claim) -> Answer {
        let patience = claim.patience();
        self.answer(format!("take within {patience:.0?}"))
    }

    fn give_back(&self) {
        self.note("give back");
    }

    fn available(&self) -> u32 {
        2
    }

    fn reconfigure(&self, settings: &BulkheadSettings) {
        self.note(format!("limit {}", settings.get_max_concurrent_calls()));
    }
}

impl BreakerLink for Link {
    fn hear(&self, change: &Change) {
        let (cause, from, to, wait) = (change.cause, change.from, change.to, change.wait);
        self.note(format!(
            "#{} {cause:?}: {from} to {to}, {wait:?}",
            change.serial
        ));
    }

    fn may_probe(&self) -> bool {
        !self.0.lines().forbids_probes
    }

    fn reconfigure(&self, settings: &CircuitBreakerSettings) {
        self.note(format!("wait {:?}", settings.get_open_wait()));
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.note("dropped");
    }
}

fn all_three(store: Option<&Store>) -> Pipeline {
    let pipeline = Pipeline::builder()
        .stage(CircuitBreaker::builder().shared(store))
        .stage(RateLimiter::builder().shared(store))
        .stage(Bulkhead::builder().shared(store));
    pipeline.build("partner").unwrap()
}

#[test]
fn a_policy_that_is_not_shared_has_no_fleet() {
    let policies = all_three(None).policies();
    assert!(policies.iter().all(|policy| policy.fleet().is_none()));
}

#[test]
fn two_stages_cannot_have_one_name_in_a_store() {
    let (script, store) = scripted();
    let quota = || RateLimiter::builder().shared(&store);
    let first = || Pipeline::builder().stage(quota());
    assert_eq!(
        first().stage(quota()).build("sms").unwrap_err().to_string(),
        "pipeline `sms`: `label` is missing, but must be set on all but one shared rate limiter"
    );

    let daily = seawall::Stage::labelled("daily", quota());
    let _pipeline = first().stage(daily).build("sms").unwrap();
    let members = script.lines().members.clone();
    assert!(members.iter().map(Member::name).eq(["sms", "sms/daily"]));
}

#[test]
fn an_outage_shows_once_in_events_and_metrics() {
    let (script, store) = scripted();
    let pipeline = all_three(Some(&store));
    let (log, members) = (Log::of(pipeline.events()), script.lines().members.clone());
    assert_eq!(members.len(), 3);

    for (member, policy) in members.iter().zip(pipeline.policies()) {
        let standing = || (policy.fleet()).map(|it| (it.nodes, it.is_degraded, it.outages));
        member.count_nodes(4);
        member.heal();
        assert_eq!(
            (member.name(), standing()),
            ("partner", Some((4, false, 0)))
        );
        member.degrade(&"the store is gone");
        member.degrade(&"it is still gone");
        assert_eq!(standing(), Some((4, true, 1)));
        member.heal();
        assert_eq!(standing(), Some((4, false, 1)));
        let told = [
            "decides alone, as the store is gone",
            "has rejoined its fleet",
        ];
        assert_eq!(log.phrases(), told);
    }
}

#[test]
fn links_go_with_their_policies_although_the_store_keeps_its_members() {
    let (script, store) = scripted();
    drop(all_three(Some(&store)));
    assert_eq!(script.heard(), ["dropped"; 3]);
}

#[test]
fn new_settings_on_the_same_store_keep_the_links() {
    let (script, store) = scripted();
    let pipeline = all_three(Some(&store));
    pipeline.reconfigure(pipeline.settings()).unwrap();
    assert_eq!(script.heard(), ["wait 5s", "limit 50", "limit 25"]);
}

#[test]
fn a_stage_that_is_taken_out_leaves_its_fleet() {
    let (script, store) = scripted();
    let pipeline = all_three(Some(&store));
    pipeline.reconfigure(Pipeline::builder()).unwrap();
    assert_eq!(script.heard(), ["dropped"; 3]);
}

#[test]
fn settings_can_be_built_without_their_store() {
    let (_, store) = scripted();
    let settings = all_three(Some(&store)).settings().without_store();
    let policies = settings.build("simulated").unwrap().policies();
    assert_eq!(
        policies.iter().map(Policy::fleet).collect::<Vec<_>>(),
        [None, None, None]
    );
}
