//! Hands events to the readers of streams, and never waits for one.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

use tokio::sync::mpsc::{self, Receiver, Sender};

use crate::journal::Entry;

pub const MAX_READERS: usize = 32;
const MAX_UNREAD: usize = 256;

#[derive(Default)]
pub struct Feed(RwLock<Vec<Reader>>);

struct Reader {
    wants: Box<dyn Fn(&Entry) -> bool + Send + Sync>,
    queue: Sender<Arc<Entry>>,
    dropped: Arc<AtomicU64>,
}

/// The receiving end of one reader's queue.
pub struct FeedReceiver {
    pub entries: Receiver<Arc<Entry>>,
    dropped: Arc<AtomicU64>,
}

impl FeedReceiver {
    /// How many events were dropped for a full queue since the last call.
    pub fn take_dropped(&self) -> u64 {
        self.dropped.swap(0, Relaxed)
    }
}

impl Feed {
    /// Returns `None` if there are too many readers. Dropping a receiver makes room for another.
    pub fn join(
        &self,
        wants: impl Fn(&Entry) -> bool + Send + Sync + 'static,
    ) -> Option<FeedReceiver> {
        let mut readers = self.0.write().unwrap_or_else(PoisonError::into_inner);
        readers.retain(|reader| !reader.queue.is_closed());
        (readers.len() < MAX_READERS).then(|| {
            let (wants, (queue, entries)) = (Box::new(wants), mpsc::channel(MAX_UNREAD));
            let dropped = Arc::default();
            readers.push(Reader {
                wants,
                queue,
                dropped: Arc::clone(&dropped),
            });
            FeedReceiver { entries, dropped }
        })
    }

    pub fn offer(&self, entry: &Arc<Entry>) {
        let readers = self.0.read().unwrap_or_else(PoisonError::into_inner);
        for reader in readers.iter() {
            if (reader.wants)(entry) && reader.queue.try_send(Arc::clone(entry)).is_err() {
                reader.dropped.fetch_add(1, Relaxed);
            }
        }
    }
}
