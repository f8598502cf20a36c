//! Ranges of bytes.

/// From `start` to `end`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

impl Span {
    /// However far the file grows.
    pub const ALL: Span = Span { start: 0, end: i64::MAX as u64 };

    pub fn overlaps(self, other: Span) -> bool {
        self.start <= other.end && other.start <= self.end
    }

    pub fn adjoins(self, other: Span) -> bool {
        self.end + 1 == other.start || other.end + 1 == self.start
    }

    pub fn hull(self, other: Span) -> Span {
        Span { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// The parts that none of `others` covers.
    pub fn without(self, others: impl IntoIterator<Item = Span>) -> Vec<Span> {
        let mut covers: Vec<_> = others.into_iter().filter(|other| other.overlaps(self)).collect();
        covers.sort_unstable();
        let (mut parts, mut start) = (Vec::new(), self.start);
        for cover in covers {
            if start < cover.start {
                parts.push(Span { start, end: cover.start - 1 });
            }
            start = start.max(cover.end + 1);
        }
        parts.extend((start <= self.end).then_some(Span { start, ..self }));
        parts
    }
}
