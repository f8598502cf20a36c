//! News for any number of readers, none of whom can hold up its source.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Condvar, Mutex};

const MOST_QUEUED: usize = 4096;
/// How far back a repeat is looked for.
const RECENT: usize = 8;

pub struct Feed<T> {
    readers: Mutex<Vec<Arc<Reader<T>>>>,
    /// Spares the source the lock while nobody reads.
    any: AtomicBool,
}

pub struct Reader<T> {
    queue: Mutex<Batch<T>>,
    news: Condvar,
}

pub struct Batch<T> {
    pub items: Vec<T>,
    /// Some came before these and were lost.
    pub behind: bool,
    pub last: bool,
}

impl<T> Default for Feed<T> {
    fn default() -> Self {
        Self { readers: Mutex::default(), any: AtomicBool::new(false) }
    }
}

impl<T: Clone + PartialEq> Feed<T> {
    /// The reader gets `first`, and then whatever is published.
    pub fn subscribe(&self, first: Vec<T>) -> Arc<Reader<T>> {
        let queue = Mutex::new(Batch { items: first, behind: false, last: false });
        let reader = Arc::new(Reader { queue, news: Condvar::new() });
        let mut readers = self.readers.lock();
        readers.retain(|reader| !reader.queue.lock().last);
        readers.push(reader.clone());
        self.any.store(true, Ordering::SeqCst);
        reader
    }

    pub fn is_read(&self) -> bool {
        self.readers.lock().iter().any(|reader| !reader.queue.lock().last)
    }

    pub fn publish(&self, item: impl FnOnce() -> T) {
        if !self.any.load(Ordering::SeqCst) {
            return;
        }
        let (item, mut readers) = (item(), self.readers.lock());
        readers.retain(|reader| {
            let mut queue = reader.queue.lock();
            if queue.items.len() >= MOST_QUEUED {
                (queue.items, queue.behind) = (Vec::new(), true);
            }
            if !queue.items.iter().rev().take(RECENT).any(|queued| *queued == item) {
                queue.items.push(item.clone());
                reader.news.notify_one();
            }
            !queue.last
        });
        self.any.store(!readers.is_empty(), Ordering::SeqCst);
    }
}

impl<T> Reader<T> {
    pub fn wait(&self) -> Batch<T> {
        let mut queue = self.queue.lock();
        self.news.wait_while(&mut queue, |queue| queue.items.is_empty() && !queue.last);
        let next = Batch { items: Vec::new(), behind: false, last: queue.last };
        std::mem::replace(&mut queue, next)
    }

    /// What is queued becomes the last batch.
    pub fn close(&self) {
        self.queue.lock().last = true;
        self.news.notify_one();
    }
}
