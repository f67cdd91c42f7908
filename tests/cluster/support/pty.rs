//! A command on a pseudo-terminal, driven as a person would.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::Output;
use super::process::{PATIENCE, describe};

/// All three streams are the terminal, 120 columns wide. The command leads a process group, like a
/// shell's job.
pub struct Terminal {
    command: String,
    child: Child,
    keyboard: File,
    printed: Receiver<Vec<u8>>,
    received: Vec<u8>,
    /// How much of the screen earlier expectations have used up.
    seen: usize,
    ended: bool,
}

impl Terminal {
    pub fn start(mut command: Command) -> Terminal {
        let controller = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        fcntl_setfd(&controller, FdFlags::CLOEXEC).unwrap();
        grantpt(&controller).unwrap();
        unlockpt(&controller).unwrap();
        let name = ptsname(&controller, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let device = rustix::fs::open(name.as_c_str(), flags, Mode::empty()).unwrap();
        tcsetwinsize(
            &device,
            Winsize {
                ws_row: 50,
                ws_col: 120,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
        )
        .unwrap();
        command
            .stdin(device.try_clone().unwrap())
            .stdout(device.try_clone().unwrap())
            .stderr(device);
        let child = command.process_group(0).spawn().unwrap();

        let keyboard = File::from(controller);
        let (mut display, (sender, printed)) = (keyboard.try_clone().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = display.read(&mut buffer) {
                if sender.send(buffer[..count].to_vec()).is_err() {
                    break;
                }
            }
        });
        Terminal {
            command: describe(&command),
            child,
            keyboard,
            printed,
            received: vec![],
            seen: 0,
            ended: false,
        }
    }

    /// Waits for text to appear after whatever was last expected.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let screen = self.screen();
            if let Some(position) = screen.get(self.seen..).and_then(|rest| rest.find(text)) {
                self.seen += position + text.len();
                return self;
            }
            let more = self.receive(deadline.saturating_duration_since(Instant::now()));
            assert!(
                more.is_ok(),
                "{text:?} never appeared\n$ {}\n{screen}",
                self.command
            );
        }
    }

    /// Types keys; Enter is `\r`.
    pub fn send(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Ctrl-C: a signal to the whole job, or a plain key if the program has asked for raw input.
    pub fn interrupt(&mut self) -> &mut Self {
        if !self.modes().contains(LocalModes::ISIG) {
            return self.send("\x03");
        }
        kill_process_group(Pid::from_child(&self.child), Signal::INT).unwrap();
        self
    }

    /// The process group that Ctrl-C would go to.
    pub fn foreground(&self) -> Pid {
        rustix::termios::tcgetpgrp(&self.keyboard).unwrap()
    }

    pub fn modes(&self) -> LocalModes {
        tcgetattr(&self.keyboard).unwrap().local_modes
    }

    /// Whether a shell would find the terminal usable: echo, line editing, signals and a visible
    /// cursor.
    pub fn is_sane(&self) -> bool {
        let raw = self.raw();
        self.modes()
            .contains(LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG)
            && raw.rfind("\x1b[?25l") <= raw.rfind("\x1b[?25h")
    }

    /// What has been received so far, escape sequences included.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.received).into_owned()
    }

    /// What has been received so far, as plain text.
    pub fn screen(&self) -> String {
        console::strip_ansi_codes(&self.raw()).replace('\r', "")
    }

    /// Waits until the command and all that it started have let go of the terminal. The screen is
    /// in `stdout`.
    #[track_caller]
    pub fn finish(&mut self) -> Output {
        let deadline = Instant::now() + PATIENCE;
        while self.receive(Duration::from_millis(500)) != Err(RecvTimeoutError::Disconnected) {
            // Another test's child may have inherited the terminal, so an empty job also counts.
            let job = Pid::from_child(&self.child);
            if self.child.try_wait().unwrap().is_some() && test_kill_process_group(job).is_err() {
                while self.receive(Duration::from_millis(500)).is_ok() {}
                break;
            }
            assert!(
                Instant::now() < deadline,
                "it never ended\n$ {}\n{}",
                self.command,
                self.screen()
            );
        }
        let code = self.child.wait().unwrap().code();
        self.ended = true;
        Output {
            command: self.command.clone(),
            code,
            stdout: self.screen(),
            stderr: String::new(),
        }
    }

    fn receive(&mut self, patience: Duration) -> Result<(), RecvTimeoutError> {
        self.received.extend(self.printed.recv_timeout(patience)?);
        Ok(())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if !self.ended {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}
