//! What is allowed behaves as on the filesystem underneath, beside a busy host and through faults.

mod locks;
mod sqlite;
