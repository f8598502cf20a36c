//! Assertions on errors, on text, and on what takes a moment to become true.

use std::io;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::io::Errno;

/// The errno of a failed call to std, rustix or nix; `None` if it succeeded.
#[track_caller]
pub fn errno_of<T>(result: Result<T, impl Into<io::Error>>) -> Option<Errno> {
    let error = result.err()?.into();
    let Some(errno) = Errno::from_io_error(&error) else { panic!("not a system error: {error}") };
    Some(errno)
}

#[track_caller]
pub fn assert_errno<T>(result: Result<T, impl Into<io::Error>>, expected: Errno) {
    match errno_of(result) {
        Some(errno) => assert!(errno == expected, "expected \"{expected}\", got \"{errno}\""),
        None => panic!("expected \"{expected}\", but the call succeeded"),
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// Waits for `condition`, long enough that only a fault runs out of time, even on a busy machine.
#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    eventually_within(Duration::from_secs(10), what, condition);
}

#[track_caller]
pub fn eventually_within(limit: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + limit;
    loop {
        // A check that began in time may have been slow, so only one that begins late is the last.
        let is_last = Instant::now() >= deadline;
        if condition() {
            return;
        }
        assert!(!is_last, "still not true after {limit:?}: {what}");
        sleep(Duration::from_millis(5));
    }
}
