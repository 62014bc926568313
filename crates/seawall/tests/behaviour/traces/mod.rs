//! What `tracing` is told.

mod logs;
mod spans;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, LazyLock, Mutex};

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::{LookupSpan, Scope};

/// A span or a log event.
#[derive(Clone, Debug, Default)]
struct Entry {
    /// The names of the spans that it is in, and its own if it is one: `call/attempt`.
    path: String,
    fields: BTreeMap<&'static str, String>,
}

impl Entry {
    fn within<S: for<'a> LookupSpan<'a>>(scope: Option<Scope<'_, S>>) -> Self {
        let spans = scope.into_iter().flat_map(Scope::from_root);
        let path = spans.map(|span| span.name()).collect::<Vec<_>>().join("/");
        let fields = BTreeMap::new();
        Self { path, fields }
    }

    /// Its path, and the values of those of `fields` that it has.
    fn show(&self, fields: &[&str]) -> String {
        let values = fields.iter().filter_map(|name| self.fields.get(name));
        values.fold(self.path.clone(), |line, value| format!("{line} | {value}"))
    }
}

impl Visit for Entry {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.fields.insert(field.name(), value.to_owned());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

#[derive(Clone, Default)]
struct Trace {
    /// In the order in which they closed.
    spans: Arc<Mutex<Vec<Entry>>>,
    events: Arc<Mutex<Vec<Entry>>>,
}

impl Trace {
    fn of(work: impl FnOnce()) -> Self {
        Self::up_to(LevelFilter::INFO, work)
    }

    fn up_to(level: LevelFilter, work: impl FnOnce()) -> Self {
        // While there is only one subscriber, a callsite asks that of the first thread to reach it,
        // which may be another test's, and keeps the answer. With these it always asks them all.
        static BYSTANDERS: LazyLock<[Dispatch; 2]> = LazyLock::new(|| {
            [(); 2].map(|()| Dispatch::new(tracing_subscriber::registry().with(LevelFilter::OFF)))
        });
        LazyLock::force(&BYSTANDERS);
        let trace = Self::default();
        let subscriber = tracing_subscriber::registry().with(trace.clone());
        tracing::subscriber::with_default(subscriber.with(level), work);
        trace
    }

    fn spans(&self, fields: &[&str]) -> Vec<String> {
        let spans = self.spans.lock().unwrap();
        spans.iter().map(|span| span.show(fields)).collect()
    }

    fn events(&self, fields: &[&str]) -> Vec<String> {
        let events = self.events.lock().unwrap();
        events.iter().map(|event| event.show(fields)).collect()
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Trace {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut entry = Entry::within(context.span_scope(id));
        attributes.record(&mut entry);
        context.span(id).unwrap().extensions_mut().insert(entry);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        let span = context.span(id).unwrap();
        values.record(span.extensions_mut().get_mut::<Entry>().unwrap());
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let entry = context.span(&id).unwrap().extensions_mut().remove();
        self.spans.lock().unwrap().extend(entry);
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let (mut entry, about) = (Entry::within(context.event_scope(event)), event.metadata());
        event.record(&mut entry);
        entry.fields.insert("level", about.level().to_string());
        entry.fields.insert("target", about.target().to_owned());
        self.events.lock().unwrap().push(entry);
    }
}
