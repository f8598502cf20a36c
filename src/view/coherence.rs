//! Keeping the kernel's caches true to the host.
//!
//! Expiring a name takes its directory's lock and dropping pages takes theirs. A request in flight
//! may hold either while it waits for a worker, so neither is done on a worker or under any lock
//! of the view. A reply can overtake an invalidation, so each is sent a second time soon after.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};

use super::call::DAEMON;
use super::lookup::SHORT;
use super::mounts::Mounts;
use super::nodes::{Name, NodeId, Nodes, Reunion};
use super::pages::{NO_CONTENT, UNKNOWN_CONTENT};
use super::{Habit, Op, Raise, View};
use crate::sys::fanotify::Event;

/// Gathers events into batches, and keeps the daemon's own from waking it one by one.
const PAUSE: Duration = Duration::from_millis(8);

/// How often a busy daemon gives back the memory that it no longer needs.
const TIDYING: Duration = Duration::from_secs(10);

/// The kernel's caches of one mount. Paths are relative to its root.
pub trait KernelCache: Send + Sync {
    /// Has names looked up again at their next use.
    fn expire_names(&self, names: Vec<Name>);
    /// Forgets a name at once, along with every mount at or below it.
    fn drop_name(&self, name: Name);
    /// Never waits, and so is safe anywhere.
    fn drop_attributes(&self, node: NodeId);
    /// Drops attributes and pages: a file's content, a link's target or a directory's listing.
    fn drop_contents(&self, nodes: Vec<NodeId>);
    /// The same without waiting, for a node whose pages no request can have locked.
    fn drop_idle_content(&self, node: NodeId);
    /// Fills the pages of such a file. Says whether it did.
    fn preload(&self, node: NodeId, content: &[u8]) -> bool;
    /// Raises the size that the kernel has for a file, if it is less. Changes no page.
    fn raise_size(&self, node: NodeId, size: Raise);
    /// Has the kernel forget those of the nodes that nobody is using. Only Linux 6.18 and later do.
    fn prune(&self, nodes: &[NodeId]);
    /// Whether a thread may be one that acts on the suggestions below, and not a program's.
    fn is_own(&self, thread: u32) -> bool;
    /// Suggests caching the entries in and around a directory. Never waits.
    fn warm(&self, directory: &Path, habit: Habit);
    /// Suggests telling the watchers of a path that it changed. Never waits.
    fn announce(&self, path: &Path);
    /// The same, but waits a short while for it to be done.
    fn announce_now(&self, path: &Path);
}

/// What the kernel must ask for again.
#[derive(Default)]
pub struct Stale {
    pub names: HashSet<Name>,
    /// Names whose object changed too, whichever node has the name by then.
    pub objects: HashSet<Name>,
    pub attributes: HashSet<NodeId>,
    pub contents: HashSet<NodeId>,
}

type Refresh = (NodeId, Box<dyn FnOnce() + Send>);

pub struct Coherence {
    kernel: OnceLock<Arc<dyn KernelCache>>,
    /// What to send when the time comes.
    pending: Mutex<Option<(Instant, Stale)>>,
    wake: OwnedFd,
    stopped: AtomicBool,
    refresher: OnceLock<Sender<Refresh>>,
}

impl Coherence {
    pub fn new() -> io::Result<Coherence> {
        Ok(Coherence {
            kernel: OnceLock::new(),
            pending: Mutex::default(),
            wake: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            stopped: AtomicBool::new(false),
            refresher: OnceLock::new(),
        })
    }

    pub fn kernel(&self) -> Option<&dyn KernelCache> {
        self.kernel.get().map(Arc::as_ref)
    }

    /// Adds to what will be invalidated within the short lifetime. Safe under any lock.
    pub fn later<T>(&self, add: impl FnOnce(&mut Stale) -> T) {
        let mut pending = self.pending.lock();
        let (_, stale) = pending.get_or_insert_with(|| {
            self.wake();
            (Instant::now() + SHORT, Stale::default())
        });
        add(stale);
    }

    /// Drops a file's pages and then calls `done`, on a thread that waits for no directory.
    pub fn refresh_then(&self, node: NodeId, done: impl FnOnce() + Send + 'static) {
        let refresher = self.refresher.get_or_init(|| {
            let (sender, refreshes) = channel::<Refresh>();
            let kernel = self.kernel.get().cloned();
            // Without the thread the reply is dropped, which fails its request.
            let _ = crate::sys::priority::spawn("refresh", move || {
                for (node, done) in refreshes {
                    kernel.iter().for_each(|kernel| kernel.drop_contents(vec![node]));
                    done();
                }
            });
            sender
        });
        let _ = refresher.send((node, Box::new(done)));
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    fn wake(&self) {
        let _ = rustix::io::write(&self.wake, &1u64.to_ne_bytes());
    }
}

impl View {
    /// Call it before the first request is served.
    pub fn connect(&self, kernel: Arc<dyn KernelCache>) {
        self.coherence.kernel.get_or_init(|| kernel);
    }

    /// Ends [`View::follow_host`] and [`View::poll_open_files`].
    pub fn disconnect(&self) {
        self.flush_mappings();
        self.coherence.stopped.store(true, Ordering::Relaxed);
        self.coherence.wake();
        self.polled.wake();
    }

    /// Passes the host's changes on to the kernel. Needs a thread of its own.
    pub fn follow_host(&self) -> io::Result<()> {
        let (coherence, group) = (&self.coherence, self.watches.group());
        let (mut buffer, mut mounts) = (vec![0; 64 * 1024], Mounts::new()?);
        let mut tidied = Instant::now();
        while !coherence.is_stopped() {
            let due = coherence.pending.lock().as_ref().map(|(due, _)| *due);
            let wait =
                due.and_then(|due| due.saturating_duration_since(Instant::now()).try_into().ok());
            let sources = group.map(AsFd::as_fd).into_iter().chain([coherence.wake.as_fd()]);
            let mut sources: Vec<_> = sources
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
                .chain([mounts.source()])
                .collect();
            rustix::io::retry_on_intr(|| poll(&mut sources, wait.as_ref()))?;
            let remounted = sources.last().is_some_and(|mounts| !mounts.revents().is_empty());
            let _ = rustix::io::read(&coherence.wake, &mut [0; 8]);

            let due = coherence.pending.lock().take_if(|(due, _)| *due <= Instant::now());
            if let Some((_, stale)) = due {
                self.send(&stale);
                self.prune(&stale.objects);
                self.announce(&stale.objects);
            }
            if let Some(group) = group {
                let (mut stale, mut arrivals) = (Stale::default(), HashMap::default());
                // Without the table, such as for want of a descriptor, anything may have changed.
                if remounted && mounts.disturb(self).unwrap_or(true) {
                    self.note(Event::Lost, &mut stale, &mut arrivals);
                }
                group.drain(&mut buffer, |event| self.note(event, &mut stale, &mut arrivals))?;
                if !stale.objects.is_empty() {
                    self.poll_renamed(&stale);
                }
                self.invalidate(stale);
                arrivals.into_iter().for_each(|(parent, names)| self.recognise(parent, &names));
            }
            if tidied.elapsed() > TIDYING {
                tidied = Instant::now();
                self.nodes.lock().absent.drop_expired(tidied);
                self.buffers.free_spare();
                crate::sys::memory::release_unused();
            }
            std::thread::sleep(PAUSE);
        }
        Ok(())
    }

    fn note(
        &self,
        event: Event,
        stale: &mut Stale,
        arrivals: &mut HashMap<NodeId, Vec<Box<OsStr>>>,
    ) {
        match event {
            Event::Lost => {
                self.watches.distrust();
                let mut nodes = self.nodes.lock();
                stale.names.extend(nodes.absent.take_all());
                stale.objects.extend(nodes.ids().flat_map(|id| nodes.names(id)).cloned());
                stale.contents.extend(nodes.tops().map(|(id, _)| id));
            }
            Event::Directory { directory, deleted } => {
                for id in self.watches.watchers(directory) {
                    let mut nodes = self.nodes.lock();
                    if deleted {
                        // A directory made at once may get the same node, which needs a new watch.
                        self.watches.remove(id, || None);
                        stale.names.extend(nodes.absent.take_in(id));
                    }
                    stale.directory(&nodes, id);
                }
            }
            Event::Entry { directory, name, renamed } => {
                for parent in self.watches.watchers(directory) {
                    stale.objects.insert(Name::new(parent, name));
                    if renamed {
                        stale.contents.insert(parent);
                        arrivals.entry(parent).or_default().push(name.into());
                    }
                }
            }
        }
    }

    /// A new name may be a known object: a moved directory that somebody is working in, or a
    /// further link to a file.
    fn recognise(&self, parent: NodeId, names: &[Box<OsStr>]) {
        self.call(DAEMON, Op::Stat, |call| {
            let Ok(folder) = call.folder(parent) else { return };
            for slot in names.iter().map(|name| folder.slot(name)) {
                let Ok(Some(found)) = folder.directory.find(slot.name, slot.storage) else {
                    continue;
                };
                let mut nodes = self.nodes.lock();
                let Some(known) = nodes.by_number(found.stat.number) else { continue };
                self.coherence.later(|stale| stale.attributes.insert(known));
                let moved = |place: &_| match found.stat.is_directory() {
                    true => call.reunion(place, &slot.cursor, &slot.path, &found),
                    false => Reunion::Separate,
                };
                // A lookup may have got there before the event.
                if nodes.get(parent).is_some()
                    && nodes.child(parent, slot.name) != Some(known)
                    && let Some(id) = nodes.reunited(parent, &found.stat, moved)
                {
                    nodes.attach(id, parent, slot.name);
                }
            }
        });
    }

    /// An expired name stays in the kernel until it is used again, which a deleted one never is.
    fn prune(&self, changed: &HashSet<Name>) {
        let nodes = self.nodes.lock();
        let ids: Vec<_> =
            changed.iter().filter_map(|it| nodes.child(it.parent, &it.name)).collect();
        drop(nodes);
        self.coherence.kernel().inspect(|kernel| kernel.prune(&ids));
    }

    /// Stops the kernel answering for a directory whose mode allows less than it did. The request
    /// that changed it has the directory locked, so no listing is in flight and no name can expire.
    pub(super) fn close_off(&self, directory: NodeId) {
        let nodes = self.nodes.lock();
        self.coherence.later(|stale| stale.directory(&nodes, directory));
        let children: Vec<NodeId> = nodes.children(directory).map(|(_, id)| id).collect();
        drop(nodes);
        if let Some(kernel) = self.coherence.kernel() {
            kernel.drop_idle_content(directory);
            children.into_iter().for_each(|child| kernel.drop_attributes(child));
        }
    }

    /// Returns once the kernel has let go. Never call it on a worker or under a lock.
    pub(super) fn invalidate(&self, stale: Stale) {
        if stale.names.len() + stale.objects.len() + stale.attributes.len() + stale.contents.len()
            == 0
        {
            return;
        }
        self.send(&stale);
        self.coherence.later(|again| {
            again.names.extend(stale.names);
            again.objects.extend(stale.objects);
            again.attributes.extend(stale.attributes);
            again.contents.extend(stale.contents);
        });
    }

    fn send(&self, stale: &Stale) {
        let Some(kernel) = self.coherence.kernel() else { return };
        // Names go first: that waits for the lookups in flight, so their nodes are known below.
        kernel.expire_names(stale.names.iter().chain(&stale.objects).cloned().collect());
        let changed = stale.objects.iter().filter_map(|name| {
            let mut nodes = self.nodes.lock();
            let id = nodes.child(name.parent, &name.name)?;
            let node = nodes.get_mut(id)?;
            if node.format.is_file() && node.stamp != NO_CONTENT {
                node.stamp = UNKNOWN_CONTENT;
            }
            Some(id)
        });
        let changed: Vec<_> = changed.chain(stale.contents.iter().copied()).collect();
        changed.iter().for_each(|&id| self.listings.discard(id));
        self.renew_contents(changed);
        stale.attributes.iter().for_each(|&id| kernel.drop_attributes(id));
    }
}

impl Stale {
    /// A directory's mode decides whether its entries can be listed and looked up.
    pub fn directory(&mut self, nodes: &Nodes, id: NodeId) {
        self.contents.insert(id);
        self.names.extend(nodes.children(id).map(|(name, _)| name.clone()));
    }
}
