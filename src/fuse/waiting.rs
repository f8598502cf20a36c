//! Requests that wait, without a worker, for something that may never happen.
//!
//! A caller cannot even be killed until its request is answered, so each must be cancellable.

use std::sync::Arc;

use foldhash::HashMap;
use fuser::{Errno, Request, RequestId};
use parking_lot::Mutex;

type Cancel = Arc<dyn Fn() + Send + Sync>;

#[derive(Clone, Default)]
pub struct Waiting(Arc<Mutex<HashMap<u64, Cancel>>>);

/// Keeps a request cancellable. Drop it once the request is answered.
#[must_use]
pub struct Parked {
    waiting: Waiting,
    request: u64,
}

impl Waiting {
    /// Call it before the request's handler returns. When the caller gets a signal, `cancel` is
    /// called, and again until the request is answered, normally with `EINTR`. It must not block.
    pub fn park(&self, request: &Request, cancel: impl Fn() + Send + Sync + 'static) -> Parked {
        let request = request.request_id().0;
        self.0.lock().insert(request, Arc::new(cancel));
        Parked { waiting: self.clone(), request }
    }

    /// `EAGAIN` has fuser repeat the interrupt until the request is answered. That also covers one
    /// whose handler has yet to park it.
    pub fn interrupt(&self, request: RequestId) -> Result<(), Errno> {
        let cancel = self.0.lock().get(&request.0).cloned();
        cancel.inspect(|cancel| cancel());
        Err(Errno::EAGAIN)
    }
}

impl Drop for Parked {
    fn drop(&mut self) {
        let cancel = self.waiting.0.lock().remove(&self.request);
        drop(cancel);
    }
}
