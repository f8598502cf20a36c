//! Room for what is read. Workers share it, or each would in time keep the most that any had needed.

use parking_lot::Mutex;

#[derive(Default)]
pub struct Buffers(Mutex<Vec<Vec<u8>>>);

impl Buffers {
    /// Lends a buffer, with whatever it last held.
    pub fn lend<T>(&self, size: usize, borrow: impl FnOnce(&mut [u8]) -> T) -> T {
        let mut buffer = self.0.lock().pop().unwrap_or_default();
        if buffer.len() < size {
            buffer = vec![0; size];
        }
        let result = borrow(&mut buffer[..size]);
        self.0.lock().push(buffer);
        result
    }

    pub fn free_spare(&self) {
        self.0.lock().clear();
    }
}
