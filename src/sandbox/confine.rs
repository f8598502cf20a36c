//! Takes from the command what namespaces leave it. None of this can be undone.

use anyhow::{Context, Result, bail};
use landlock::{
    CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated, RulesetError, Scope,
};
use rustix::io::Errno;
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::{Network, Options, seccomp, tell};

pub fn restrict_self(options: &Options) -> Result<()> {
    drop_capabilities().context("cannot drop capabilities")?;
    let scoped = scopes().and_then(RulesetCreated::restrict_self).is_ok();
    let closed_family = match options.network {
        // No network namespace holds a virtual machine's sockets to its host.
        Network::None => Some(libc::AF_VSOCK),
        Network::Host if scoped => None,
        Network::Host => {
            const LACK: &str = "this kernel cannot keep the host's abstract sockets apart \
                (that takes Landlock and Linux 6.12)";
            if !options.sockets.is_empty() {
                bail!("{LACK}, so --socket needs --net none");
            }
            if !options.quiet {
                tell(format_args!("{LACK}, so the command can open no Unix socket"));
            }
            Some(libc::AF_UNIX)
        }
    };
    seccomp::restrict(closed_family).context("cannot install the system call filter")
}

/// With an empty bounding set, not even root gets any back from `execve`.
fn drop_capabilities() -> Result<(), Errno> {
    for number in 0..u64::BITS {
        let capability = CapabilitySet::from_bits_retain(1 << number);
        match thread::remove_capability_from_bounding_set(capability) {
            Err(Errno::INVAL) => break,
            result => result?,
        }
    }
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    thread::set_capabilities(None, sets)?;
    thread::set_no_new_privs(true)
}

/// Keeps abstract sockets, which belong to the network, and signals to the process group, which the
/// caller shares, from reaching outside. Any rule about files would forbid nested sandboxes to mount.
pub fn scopes() -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .scope(Scope::AbstractUnixSocket | Scope::Signal)?
        .create()
}
