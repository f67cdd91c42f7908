//! Runs commands in turn, and takes their time, memory and requests.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::Result;

/// After this long, no round starts beyond the fewest that give a median.
const PATIENCE: Duration = Duration::from_secs(45);
const FEWEST_ROUNDS: u8 = 3;
/// GNU's `time` is made to print what BSD's does, but for the unit of memory.
const TIME: (&[&str], f64) = match cfg!(target_os = "macos") {
    true => (&["-p", "-l"], 1.0),
    false => (
        &["-f", "user %U\nsys %S\n%M maximum resident set size"],
        1024.0,
    ),
};

/// A command, and the exit codes that show that it did its work.
pub struct Job {
    words: Vec<String>,
    codes: &'static [i32],
}

impl Job {
    /// `line` is split at spaces.
    pub fn new(line: &str) -> Self {
        Self {
            words: line.split(' ').map(String::from).collect(),
            codes: &[0],
        }
    }

    pub fn with(mut self, words: impl IntoIterator<Item = impl ToString>) -> Self {
        self.words
            .extend(words.into_iter().map(|word| word.to_string()));
        self
    }

    pub fn exits(self, codes: &'static [i32]) -> Self {
        Self { codes, ..self }
    }
}

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    /// Of the command and its children, not of the server.
    pub cpu_seconds: f64,
    /// Of the largest process.
    pub megabytes: f64,
    pub requests: usize,
}

/// A cluster that `scripts/lab` started. Commands can reach no other.
pub struct Lab(pub PathBuf);

impl Lab {
    pub fn kubeconfig(&self) -> PathBuf {
        self.0.join("kubeconfig")
    }

    /// Each job's run of median time, with the greatest memory of all its runs.
    pub fn measure(&self, jobs: [&Job; 2], runs: u8) -> Result<[Cost; 2]> {
        // A first run fills the discovery caches, and lets the server settle after what was just
        // installed.
        jobs.iter().try_for_each(|job| self.run(job).map(drop))?;
        let (started, mut costs) = (Instant::now(), [Vec::new(), Vec::new()]);
        for _ in
            (0..runs).take_while(|round| *round < FEWEST_ROUNDS || started.elapsed() < PATIENCE)
        {
            for (job, costs) in jobs.iter().zip(&mut costs) {
                costs.push(self.run(job)?);
            }
        }
        Ok(costs.map(|mut costs| {
            costs.sort_by(|one, other| one.seconds.total_cmp(&other.seconds));
            Cost {
                megabytes: costs.iter().map(|cost| cost.megabytes).fold(0.0, f64::max),
                ..costs[costs.len() / 2]
            }
        }))
    }

    pub fn run(&self, job: &Job) -> Result<Cost> {
        let (audit, usage) = (self.0.join("audit.log"), self.0.join("usage"));
        let logged = fs::metadata(&audit)?.len();
        let mut command = Command::new("/usr/bin/time");
        command.args(TIME.0).arg("-o").arg(&usage).args(&job.words);
        command
            .env("KUBECONFIG", self.kubeconfig())
            .stdin(Stdio::null())
            .stdout(Stdio::null());
        let started = Instant::now();
        let output = command
            .output()
            .map_err(|error| format!("cannot start /usr/bin/time: {error}"))?;
        let seconds = started.elapsed().as_secs_f64();
        if !output
            .status
            .code()
            .is_some_and(|code| job.codes.contains(&code))
        {
            let (line, stderr) = (job.words.join(" "), String::from_utf8_lossy(&output.stderr));
            return Err(format!(
                "`{line}` ended with {}, not one of {:?}\n{stderr}",
                output.status, job.codes
            )
            .into());
        }
        let usage = fs::read_to_string(usage)?;
        let figure = |name: &str| {
            let line = usage.lines().find(|line| line.contains(name));
            let number =
                line.and_then(|line| line.split(' ').find_map(|word| word.parse::<f64>().ok()));
            number.ok_or_else(|| format!("/usr/bin/time printed no {name}"))
        };
        Ok(Cost {
            seconds,
            cpu_seconds: figure("user")? + figure("sys")?,
            megabytes: figure("maximum resident")? * TIME.1 / 1e6,
            requests: requests_since(&audit, logged)?,
        })
    }
}

pub fn requests_since(audit: &Path, offset: u64) -> Result<usize> {
    let mut log = BufReader::new(File::open(audit)?);
    log.seek(SeekFrom::Start(offset))?;
    Ok(log
        .lines()
        .map_while(std::io::Result::ok)
        .filter(|line| line.contains(r#""stage":"RequestReceived""#))
        .count())
}
