//! Hands events to the readers of streams, and never waits for one.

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
}

impl Feed {
    /// Returns `None` if there is no room for another reader. Dropping the receiver makes room.
    pub fn join(
        &self,
        wants: impl Fn(&Entry) -> bool + Send + Sync + 'static,
    ) -> Option<Receiver<Arc<Entry>>> {
        let mut readers = self.0.write().unwrap_or_else(PoisonError::into_inner);
        readers.retain(|reader| !reader.queue.is_closed());
        (readers.len() < MAX_READERS).then(|| {
            let (wants, (queue, receiver)) = (Box::new(wants), mpsc::channel(MAX_UNREAD));
            readers.push(Reader { wants, queue });
            receiver
        })
    }

    pub fn offer(&self, entry: &Arc<Entry>) {
        let readers = self.0.read().unwrap_or_else(PoisonError::into_inner);
        for reader in readers.iter() {
            if (reader.wants)(entry) {
                let _dropped_if_it_lags = reader.queue.try_send(Arc::clone(entry));
            }
        }
    }
}
