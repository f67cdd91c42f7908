//! Runs a program for its output, and ends it, with all that it started, if nobody waits for that
//! any more.

use std::fs::File;
use std::process::{Output, Stdio};

use super::log;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// Runs `command` with `input` in place of the user's stdin. Dropping the future kills it.
pub async fn capture(command: &mut Command, input: &[u8]) -> std::io::Result<Output> {
    capture_with(command, async { input }).await
}

/// Like [`capture`], but the program starts up while its input is still on the way.
pub async fn capture_with(
    command: &mut Command,
    input: impl Future<Output: AsRef<[u8]>>,
) -> std::io::Result<Output> {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    // In a group of its own, its children can be ended with it. But a getter or a credential helper
    // in such a group could not ask for a passphrase, so with a terminal it stays in ours.
    let is_apart = File::open("/dev/tty").is_err();
    if is_apart {
        command.process_group(0);
    }
    let log_end = log::child(command.as_std());
    let mut child = command.kill_on_drop(true).spawn()?;
    let (root, stdin) = (
        child.id().and_then(|id| Pid::from_raw(id.cast_signed())),
        child.stdin.take(),
    );
    let ending = std::pin::pin!(child.wait_with_output());
    // Declared last, so that it is dropped first, while the family is still whole.
    let mut family = Family { root, is_apart };
    let feed = async {
        if let Some(mut stdin) = stdin {
            // If it leaves without reading, its own message says why.
            let _ = stdin.write_all(input.await.as_ref()).await;
        }
    };
    let end = async {
        let output = ending.await;
        // Its number is now free for reuse. What it meant to leave running, such as a key agent,
        // stays.
        family.root.take();
        output
    };
    tokio::join!(feed, end)
        .1
        .inspect(|output| log_end(output.status))
}

/// A process and its descendants, which are killed when this is dropped.
struct Family {
    root: Option<Pid>,
    /// They have a process group to themselves.
    is_apart: bool,
}

impl Drop for Family {
    fn drop(&mut self) {
        match self.root {
            Some(root) if self.is_apart => _ = kill_process_group(root, Signal::KILL),
            Some(root) => kill_tree(root),
            None => {}
        }
    }
}

fn kill_tree(parent: Pid) {
    // Once stopped, it can neither start another child nor free a child's number for reuse.
    if kill_process(parent, Signal::STOP).is_ok() {
        children(parent).into_iter().for_each(kill_tree);
        let _ = kill_process(parent, Signal::KILL);
    }
}

fn children(parent: Pid) -> Vec<Pid> {
    let mut pgrep = std::process::Command::new("pgrep");
    let listed = pgrep
        .args(["-P", &parent.as_raw_nonzero().to_string()])
        .output();
    let listed = listed
        .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
        .unwrap_or_default();
    listed
        .lines()
        .filter_map(|line| Pid::from_raw(line.parse().ok()?))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_family_that_shares_our_group_is_killed_down_to_the_grandchildren() {
        let mut shell = std::process::Command::new("sh");
        shell
            .args([
                "-c",
                "sh -c '(echo started; sleep 20; echo survived) & wait' & wait",
            ])
            .stdout(Stdio::piped());
        let mut child = shell.spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .map(Result::unwrap);
        assert_eq!(lines.next().as_deref(), Some("started"));
        drop(Family {
            root: Some(Pid::from_child(&child)),
            is_apart: false,
        });
        assert_eq!(lines.next(), None);
        assert!(!child.wait().unwrap().success());
    }

    #[tokio::test]
    async fn what_a_program_left_running_stays_though_its_input_never_came() {
        let folder = tempfile::tempdir().unwrap();
        let appears = async |name| {
            while !folder.path().join(name).exists() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        let agent = "while kill -0 $$; do sleep 0.01; done; touch orphaned; \
                     while [ -e orphaned ]; do sleep 0.01; done; touch survived";
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("({agent}) >/dev/null 2>&1 &")])
            .current_dir(&folder);
        tokio::select! {
            _ = capture_with(&mut shell, std::future::pending::<&[u8]>()) => unreachable!(),
            () = appears("orphaned") => std::fs::remove_file(folder.path().join("orphaned")).unwrap(),
        }
        assert!(
            tokio::time::timeout(Duration::from_secs(20), appears("survived"))
                .await
                .is_ok()
        );
    }
}
