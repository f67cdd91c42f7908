//! Keeps the shell's prompt away until the real Helm has had its last word.
//!
//! The Helm that started this plugin dies at once on Ctrl-C, and the shell then shows its prompt
//! while the Helm below us still records where it stopped. So during a real run the terminal
//! belongs to a process group without the upper Helm.

use std::io::stderr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Pid, Signal, getpgrp, getppid, kill_process_group, setpgid};
use rustix::termios::{tcgetpgrp, tcsetpgrp};
use tokio::signal::unix::{SignalKind, signal};

use super::is_pipe;

struct Groups {
    /// The shell's job, which the upper Helm leads.
    job: Pid,
    ours: Pid,
    /// Only the foreground may hand the terminal on, so a group has to exist before we can move
    /// into it. This process leads it, and ends when we do.
    _leader: Child,
}

static GROUPS: OnceLock<Groups> = OnceLock::new();
static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Takes the terminal until [`give_back`]. It leaves alone a script or a pipeline, whose other
/// programs may need it.
pub fn take() -> std::io::Result<()> {
    let job = getpgrp();
    let was_typed = std::env::var_os("HELM_PLUGIN_DIR").is_some() && getppid() == Some(job);
    if !was_typed || tcgetpgrp(stderr()) != Ok(job) || is_pipe(std::io::stdout()) {
        return Ok(());
    }
    let listen = |kind: Signal| signal(SignalKind::from_raw(kind.as_raw()));
    let (mut interrupts, mut stops) = (listen(Signal::INT)?, listen(Signal::TSTP)?);
    let leader = Command::new("cat")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .process_group(0)
        .spawn()?;
    let groups = GROUPS.get_or_init(|| Groups {
        job,
        ours: Pid::from_child(&leader),
        _leader: leader,
    });
    switch(groups.job, groups.ours);
    tokio::spawn(async move {
        interrupts.recv().await;
        WAS_INTERRUPTED.store(true, Ordering::SeqCst);
    });
    // Ctrl-Z has stopped the lower Helm. The shell has to see its job stop, and it wakes only that
    // job.
    tokio::spawn(async move {
        while let (Some(()), Ok(mut wakes)) = (stops.recv().await, listen(Signal::CONT)) {
            switch(groups.ours, groups.job);
            let _ = kill_process_group(groups.job, Signal::STOP);
            wakes.recv().await;
            switch(groups.job, groups.ours);
            let _ = kill_process_group(groups.ours, Signal::CONT);
        }
    });
    Ok(())
}

/// Call this after the last output. A Ctrl-C now reaches the rest of the job.
pub fn give_back() {
    let Some(Groups { job, ours, .. }) = GROUPS.get() else {
        return;
    };
    if tcgetpgrp(stderr()) == Ok(*ours) {
        let _ = tcsetpgrp(stderr(), *job);
    }
    if WAS_INTERRUPTED.load(Ordering::SeqCst) {
        let _ = kill_process_group(*job, Signal::INT);
    }
}

/// Moves the terminal and this process to the group `to`. After `bg` the shell has the terminal,
/// and nothing moves.
fn switch(from: Pid, to: Pid) {
    if tcgetpgrp(stderr()) == Ok(from) && tcsetpgrp(stderr(), to).is_ok() {
        let _ = setpgid(None, Some(to));
    }
}
