//! Remembers the last few things that were made, so that pipelines share what they have in common.

/// Enough for the stages of a few pipelines. Looking further back costs more than making another.
const KEPT: usize = 32;

/// The most recently used is last.
pub(crate) struct Recent<T>(Vec<T>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Recent<T> {
    pub fn find(&mut self, is_wanted: impl FnMut(&T) -> bool) -> Option<&T> {
        let index = self.0.iter().rposition(is_wanted)?;
        let found = self.0.remove(index);
        Some(self.add(found))
    }

    pub fn add(&mut self, item: T) -> &T {
        if self.0.len() == KEPT {
            self.0.remove(0);
        }
        self.0.push(item);
        &self.0[self.0.len() - 1]
    }
}
