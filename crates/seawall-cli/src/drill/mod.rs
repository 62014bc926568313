//! `seawall drill`: steady traffic against a service, and what became of it.

mod client;
mod endpoint;
mod figures;
mod options;
mod outage;
mod pipelines;
mod progress;
mod report;
mod schedule;
mod service;
mod store;
mod traffic;

use std::sync::Arc;

use anyhow::Context;
use seawall::{Pipeline, Registry};
use seawall_monitor::Monitor;
use seawall_monitor::axum_0_8::Routes;

pub use options::Options;

use crate::exit::{Exit, usage_error};
use crate::files::Chosen;
use crate::target::Target;
use crate::{listen, output, runtime};
use client::Client;
use outage::Outage;
use pipelines::Guard;
use report::Report;
use schedule::Schedule;
use store::Outages;

/// Everything that is in place before the first call.
struct Drill {
    schedule: Schedule,
    clients: Vec<Arc<Client>>,
    /// The course of the built-in service. A user's service takes its own.
    outage: Option<Arc<Outage>>,
    introduction: String,
}

pub fn run(options: &Options) -> anyhow::Result<Exit> {
    let targets = options.targets().map_err(usage_error)?;
    let schedule = options.schedule().map_err(usage_error)?;
    let chosen = options.choice.load()?;
    let store = chosen.as_ref().and_then(|chosen| chosen.config.store());
    store.inspect(|store| store::connect(store));
    let configured = chosen.as_ref().map(pipelines::configured).transpose()?;
    let outages = store
        .and(configured.as_ref())
        .map(|guard| Outages::of(&guard.pipeline));

    // Every waiting call holds a socket, and macOS starts a process with room for 256. If the limit
    // stays, the requests that run into it are reported with that cause.
    let _ = rlimit::increase_nofile_limit(u64::MAX);

    let report = runtime::block_on(async {
        let drill = match targets.is_empty() {
            false => Drill::against(targets, schedule, configured)?,
            true => Drill::built_in(schedule, configured)?,
        };
        if let Some(address) = options.listen {
            listen::serve(address, drill.routes(chosen.as_ref())?.into()).await?;
        }
        let ending = traffic::send(&drill).await;
        let report = Report::new(&drill, ending);
        if options.listen.is_some() && !ending.was_interrupted {
            traffic::show_recovery(&drill).await;
        }
        Ok(report)
    });
    store.inspect(|store| store.wait_for_release());

    let report = report?;
    if options.json {
        output::print(report.json()?)?;
    } else {
        output::print(report.table())?;
    }
    report.caveats().iter().for_each(output::note);
    outages.into_iter().for_each(Outages::report);
    Ok(report.exit())
}

impl Drill {
    fn routes(&self, chosen: Option<&Chosen>) -> anyhow::Result<Routes> {
        let registry = Registry::builder().build()?;
        for client in &self.clients {
            registry.insert(&client.pipeline);
        }
        let mut monitor = Monitor::builder();
        if let Some(chosen) = chosen {
            monitor = monitor.config(&chosen.config);
        }
        Ok(Routes::all(monitor.build(&registry)?).dashboard_at_root())
    }

    /// With what to call it.
    fn guard(configured: Option<Guard>) -> (String, Guard) {
        match configured {
            Some(guard) => (format!("the pipeline {:?}", guard.pipeline.name()), guard),
            None => (
                "the standard pipeline".to_owned(),
                Pipeline::standard("guarded").into(),
            ),
        }
    }

    fn against(
        targets: Vec<Target>,
        schedule: Schedule,
        configured: Option<Guard>,
    ) -> anyhow::Result<Self> {
        let (title, guard) = Self::guard(configured);
        let places = Vec::from_iter(targets.iter().map(Target::to_string)).join(", ");
        let guarded = Client::new("guarded", guard, targets, None)?;
        Ok(Self {
            introduction: format!("Sending {schedule} to {places} through {title}."),
            schedule,
            clients: vec![guarded],
            outage: None,
        })
    }

    fn built_in(schedule: Schedule, configured: Option<Guard>) -> anyhow::Result<Self> {
        let outage = Arc::new(Outage::new(schedule));
        let (title, guarded) = Self::guard(configured);
        let bare = pipelines::bare(&guarded.pipeline)?;
        let retrying = pipelines::retrying(&guarded.pipeline)?;
        let guards = [
            ("bare", bare.into()),
            ("retrying", retrying.into()),
            ("guarded", guarded),
        ];
        let clients = guards.into_iter().map(|(name, guard)| {
            let copy = service::start(&outage).context("cannot start the built-in service")?;
            let target = Target::parse(&format!("http://{copy}"), "the built-in service")?;
            Client::new(name, guard, vec![target], Some(Arc::clone(&outage)))
        });
        let clients = clients.collect::<anyhow::Result<_>>()?;
        let introduction = format!(
            "Three clients each send {schedule} to their own copy of a service.\n\
             \x20 bare      one request for each call\n\
             \x20 retrying  up to {} attempts for each call\n\
             \x20 guarded   {title}",
            pipelines::PLAIN_ATTEMPTS
        );
        Ok(Self {
            schedule,
            clients,
            outage: Some(outage),
            introduction,
        })
    }
}
