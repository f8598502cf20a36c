//! Why a policy could not be resolved.

use std::fmt::Display;
use std::path::Path;

/// A fault in a policy or in the arguments that name one. Nothing is served while one stands.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct Error {
    /// A file with its line, a flag or a directory.
    pub place: String,
    pub cause: String,
}

impl Error {
    pub(super) fn new(place: impl Display, cause: impl Display) -> Self {
        Self { place: place.to_string(), cause: cause.to_string() }
    }

    pub(super) fn at(path: &Path, cause: impl Display) -> Self {
        Self::new(path.display(), cause)
    }
}
