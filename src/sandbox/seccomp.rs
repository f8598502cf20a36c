//! Refuses the few system calls that reach past every namespace.

use std::collections::BTreeMap;

use anyhow::Result;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

/// The numbers of the filtered calls in one of the ways that a process can call the kernel.
struct Abi {
    audit_arch: u32,
    ioctl: &'static [i64],
    socket: &'static [i64],
    socketpair: &'static [i64],
    /// `add_key`, `request_key` and `keyctl`.
    keys: &'static [i64],
    /// `io_uring_setup` and `socketcall`, which make sockets where a filter cannot see the family.
    indirect: &'static [i64],
}

#[cfg(target_arch = "x86_64")]
const ABIS: &[Abi] = {
    const X32: i64 = 0x4000_0000;
    &[
        Abi {
            audit_arch: 0xc000_003e,
            ioctl: &[16, X32 + 514],
            socket: &[41, X32 + 41],
            socketpair: &[53, X32 + 53],
            keys: &[248, 249, 250, X32 + 248, X32 + 249, X32 + 250],
            indirect: &[425, X32 + 425],
        },
        Abi {
            audit_arch: 0x4000_0003,
            ioctl: &[54],
            socket: &[359],
            socketpair: &[360],
            keys: &[286, 287, 288],
            indirect: &[425, 102],
        },
    ]
};

#[cfg(any(target_arch = "aarch64", target_arch = "riscv64"))]
const ABIS: &[Abi] = &[Abi {
    audit_arch: if cfg!(target_arch = "aarch64") { 0xc000_00b7 } else { 0xc000_00f3 },
    ioctl: &[libc::SYS_ioctl],
    socket: &[libc::SYS_socket],
    socketpair: &[libc::SYS_socketpair],
    keys: &[libc::SYS_add_key, libc::SYS_request_key, libc::SYS_keyctl],
    indirect: &[libc::SYS_io_uring_setup],
}];

/// Keeps this process from typing into the terminal, from the kernel's keyrings, and from making a
/// socket of `closed_family` that could be given an address.
pub fn restrict(closed_family: Option<i32>) -> Result<()> {
    // seccompiler kills a process that uses any but its one ABI, which would end 32-bit programs.
    // So its check, the first three instructions, is replaced by one for each ABI.
    let mut program = BpfProgram::new();
    for abi in ABIS {
        let compiled = compile(abi, closed_family)?;
        let (load_arch, check_arch, body) = (&compiled[0], &compiled[1], &compiled[3..]);
        let skip = body.len().try_into()?;
        program.push(load_arch.clone());
        program.push(sock_filter { code: check_arch.code, jt: 0, jf: skip, k: abi.audit_arch });
        program.extend_from_slice(body);
    }
    let code = (libc::BPF_RET | libc::BPF_K) as u16;
    program.push(sock_filter { code, jt: 0, jf: 0, k: libc::SECCOMP_RET_KILL_PROCESS });
    Ok(seccompiler::apply_filter(&program)?)
}

fn compile(abi: &Abi, closed_family: Option<i32>) -> Result<BpfProgram> {
    let when = |argument, test, value| -> Result<SeccompRule> {
        let condition = SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value)?;
        Ok(SeccompRule::new(vec![condition])?)
    };
    let mut refused = BTreeMap::new();
    let mut refuse = |calls: &[i64], rules: Vec<SeccompRule>| {
        refused.extend(calls.iter().map(|&call| (call, rules.clone())));
    };
    let typing = [libc::TIOCSTI, libc::TIOCLINUX].map(|it| when(1, SeccompCmpOp::Eq, it as _));
    refuse(abi.ioctl, typing.into_iter().collect::<Result<_>>()?);
    // A new session keyring would not do: the user's own can be linked into it by number.
    refuse(abi.keys, Vec::new());
    if let Some(family) = closed_family {
        refuse(abi.socket, vec![when(0, SeccompCmpOp::Eq, family as u64)?]);
        refuse(abi.indirect, Vec::new());
    }
    if closed_family == Some(libc::AF_UNIX) {
        // Either half of a datagram pair can send to any address. The kernel takes raw for datagram.
        let datagrams = [libc::SOCK_DGRAM, libc::SOCK_RAW];
        let rules = datagrams.map(|kind| when(1, SeccompCmpOp::MaskedEq(0xf), kind as u64));
        refuse(abi.socketpair, rules.into_iter().collect::<Result<_>>()?);
    }
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let arch = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(refused, SeccompAction::Allow, refusal, arch)?.try_into()?)
}
