//! Writing mappings back without what lies past a file's end.
//!
//! When the kernel learns that a file is longer, it writes a changed mapping back up to the new
//! size, and the padding would cover what the host has appended. So the daemon follows where the
//! content ends in the kernel's pages, and leaves out trailing zeros past that.

use rustix::io::Result;

use super::nodes::NodeId;
use super::{At, Call, Stat, View};

impl Call<'_> {
    /// Writes a mapping's pages to their place, whichever handle they come through.
    pub fn write_back(&self, at: At, pages: &[u8]) -> Result<usize> {
        let handles = &self.view.handles;
        let up_to = |end: u64| end.saturating_sub(at.offset).min(pages.len() as u64) as usize;
        let known = handles.content_end(at.node).map_or(pages.len(), up_to);
        let padding = pages[known..].iter().rev().take_while(|&&byte| byte == 0).count();
        // The kernel holds pages back during other truncations, but not during an open's.
        let _turn = handles.turn(at.node);
        let size = self.view.store.disk.stat(self.file_of(at.node, at.handle)?)?.size;
        let content = &pages[..(pages.len() - padding).min(up_to(size))];
        let written = if content.is_empty() { 0 } else { self.write(at, content, false)? };
        // The kernel has cleared whatever part of the last page it did not send.
        let end = at.offset + pages.len() as u64;
        let cleared = end + 1..=end.next_multiple_of(rustix::param::page_size() as u64);
        if handles.content_end(at.node).is_some_and(|was| cleared.contains(&was)) {
            handles.move_content_end(at.node, |was| if cleared.contains(&was) { end } else { was });
            self.view.coherence.later(|stale| stale.contents.insert(at.node));
        }
        Ok(if written == content.len() { pages.len() } else { written })
    }
}

impl View {
    /// Notes a change through the view that reached `end`.
    pub(super) fn extended(&self, node: NodeId, end: u64) {
        self.note_size(node, |known| known.extend(end));
        self.handles.move_content_end(node, |was| was.max(end));
    }

    /// Notes a read that gave `length` bytes, before the kernel has them.
    pub(super) fn was_read(&self, at: At, length: usize, is_short: bool) {
        let mut end = at.offset + length as u64;
        self.note_size(at.node, |known| {
            // The kernel may clear what lies past its size, and takes a short read as a smaller one.
            end = end.min(known.most());
            if is_short {
                known.offer(end);
            }
        });
        if length > 0 {
            self.handles.move_content_end(at.node, |was| was.max(end));
        }
        // Either the host has shortened the file, or a write has overtaken the read.
        if is_short
            && let Some(stale) = self.handles.content_end(at.node).filter(|&was| was > end)
            && let Some(Stat { size, .. }) = self.stat_open(at.node)
        {
            self.handles
                .move_content_end(at.node, |was| if was == stale { was.min(size) } else { was });
        }
    }
}
