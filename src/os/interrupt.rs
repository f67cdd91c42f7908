//! Signals. One of them drops the running command, which ends its children and removes its
//! temporary files.

use std::io::IsTerminal;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::Duration;

use futures::stream::{self, LocalBoxStream, StreamExt};
use rustix::process::{Pid, Signal, getppid, kill_process};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use super::log;
use crate::util::error::{Exit, Result};
use crate::util::parallel;

/// The process that signals are passed on to, or 0.
static HANDED_TO: AtomicI32 = AtomicI32::new(0);

static HAS_COME: AtomicBool = AtomicBool::new(false);

/// Whether a [`Deferral`] is alive.
static IS_DEFERRING: AtomicBool = AtomicBool::new(false);
/// The first signal that came while one was, or 0.
static DEFERRED: AtomicI32 = AtomicI32::new(0);
/// Long enough for spawned tasks to be dropped. A thread that waits for the keyboard is left
/// behind.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(200);
const PARENT_CHECK_EVERY: Duration = Duration::from_millis(200);

/// Runs `command` to its end, or until a signal ends it with 128 plus the signal's number.
pub fn run(command: impl Future<Output = Result<Exit>>) -> Result<Exit> {
    // One of the threads for blocking work may be waiting for input.
    let threads = parallel::threads();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime
        .worker_threads(threads)
        .max_blocking_threads(threads + 1)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        let mut signals = listen()?;
        let mut command = Box::pin(command);
        loop {
            tokio::select! {
                biased;
                Some(signal) = signals.next() => {
                    HAS_COME.store(true, Ordering::SeqCst);
                    let is_deferred = defer(signal);
                    match Pid::from_raw(HANDED_TO.load(Ordering::SeqCst)) {
                        // A child that has just ended has nothing left to hear.
                        Some(child) => _ = kill_process(child, signal),
                        None if is_deferred => {}
                        None => return Ok(killed_by(signal.as_raw())),
                    }
                }
                outcome = &mut command => return outcome,
            }
        }
    });
    runtime.shutdown_timeout(SHUTDOWN_GRACE);
    outcome
}

/// Whether the user has asked to stop, and the command has gone on only to end in good order.
pub fn has_come() -> bool {
    HAS_COME.load(Ordering::SeqCst)
}

/// While this lives, no signal drops the command. It has something to undo first, and asks
/// [`Self::interruption`] wherever it can stop. One Ctrl-C arrives twice in a plugin, the second
/// time as the end of the Helm above it.
pub struct Deferral(());

impl Deferral {
    pub fn begin() -> Self {
        IS_DEFERRING.store(true, Ordering::SeqCst);
        Self(())
    }

    /// How the command is to end, once a signal has come.
    pub fn interruption(&self) -> Option<Exit> {
        Some(DEFERRED.load(Ordering::SeqCst))
            .filter(|signal| *signal != 0)
            .map(killed_by)
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        IS_DEFERRING.store(false, Ordering::SeqCst);
    }
}

/// Keeps the signal for a [`Deferral`]. False if there is none.
fn defer(signal: Signal) -> bool {
    let is_deferring = IS_DEFERRING.load(Ordering::SeqCst);
    if is_deferring && DEFERRED.load(Ordering::SeqCst) == 0 {
        DEFERRED.store(signal.as_raw(), Ordering::SeqCst);
    }
    is_deferring
}

/// Runs a program that changes the cluster. Signals are its to handle, so that it can record where
/// it stopped.
pub async fn hand_over(command: &mut Command) -> std::io::Result<Exit> {
    let log_end = log::child(command.as_std());
    let mut child = command.spawn()?;
    HANDED_TO.store(child.id().map_or(0, u32::cast_signed), Ordering::SeqCst);
    let status = child.wait().await;
    HANDED_TO.store(0, Ordering::SeqCst);
    let status = status?;
    log_end(status);
    Ok(match (status.code(), status.signal()) {
        (Some(code), _) => Exit::Passed(code as u8),
        (None, signal) => killed_by(signal.unwrap_or_default()),
    })
}

fn killed_by(signal: i32) -> Exit {
    Exit::Passed((128 + signal) as u8)
}

fn listen() -> Result<LocalBoxStream<'static, Signal>> {
    let mut sources = Vec::new();
    for kind in [Signal::INT, Signal::TERM, Signal::QUIT]
        .into_iter()
        .chain((!under_nohup()).then_some(Signal::HUP))
    {
        let mut source = signal(SignalKind::from_raw(kind.as_raw()))?;
        sources.push(
            stream::poll_fn(move |context| source.poll_recv(context))
                .map(move |()| kind)
                .boxed_local(),
        );
    }
    // Helm does not pass SIGTERM on to a plugin; it just goes away.
    if std::env::var_os("HELM_PLUGIN_DIR").is_some() {
        sources.push(
            stream::once(orphaned(getppid()))
                .map(|()| Signal::TERM)
                .boxed_local(),
        );
    }
    Ok(stream::select_all(sources).boxed_local())
}

async fn orphaned(parent: Option<Pid>) {
    while getppid() == parent {
        tokio::time::sleep(PARENT_CHECK_EVERY).await;
    }
}

/// Listening for an ignored SIGHUP would undo `nohup`, for Helm too.
fn under_nohup() -> bool {
    let ignored = std::fs::read_to_string("/proc/self/status")
        .ok()
        .and_then(|status| {
            u64::from_str_radix(
                status
                    .lines()
                    .find_map(|line| line.strip_prefix("SigIgn:"))?
                    .trim(),
                16,
            )
            .ok()
        });
    // Where the system does not say, go by the fact that nohup takes stderr off the terminal.
    ignored.map_or_else(|| !std::io::stderr().is_terminal(), |mask| mask & 1 == 1)
}
