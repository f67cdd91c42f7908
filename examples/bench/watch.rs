//! Measures `helm drift watch` on the fleet.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::Result;
use crate::measure::{Job, Lab, requests_since};

const IDLE: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

struct Watch {
    child: Child,
    address: String,
    /// The most that its resident memory has been seen at.
    kilobytes: u64,
}

/// `releases` is how many there are at least.
pub fn measure(lab: &Lab, releases: usize) -> Result<()> {
    let started = Instant::now();
    let mut watch = Watch::start(lab)?;
    watch.wait_until(|metrics| metrics.matches("\nhelm_drift_fields{").count() >= releases)?;
    let first_check = started.elapsed().as_secs_f64();

    // Its watchers start once the first releases are known, and list their kinds once.
    std::thread::sleep(Duration::from_secs(5));
    let audit = lab.0.join("audit.log");
    let logged = fs::metadata(&audit)?.len();
    std::thread::sleep(IDLE);
    let idle_requests = requests_since(&audit, logged)?;

    let mut slowest = 0.0_f64;
    for (patch, fields) in [
        (r#"{"data":{"extra":"1"}}"#, 1),
        (r#"{"data":{"extra":null}}"#, 0),
    ] {
        lab.run(&Job::new("kubectl patch configmap app-1-0 -n team-0 -p").with([patch]))?;
        let (edited, series) = (
            Instant::now(),
            format!("helm_drift_fields{{namespace=\"team-0\",release=\"app-1\"}} {fields}\n"),
        );
        watch.wait_until(|metrics| metrics.contains(&series))?;
        slowest = slowest.max(edited.elapsed().as_secs_f64());
    }
    Ok(writeln!(
        std::io::stdout(),
        "watch of {releases} releases\n  all checked after {first_check:.1} s; an edit shows after {slowest:.1} s; \
         {} MB at most; {idle_requests} requests in {IDLE:?} without a change",
        watch.kilobytes * 1024 / 1_000_000
    )?)
}

impl Watch {
    fn start(lab: &Lab) -> Result<Self> {
        let mut command = Command::new("helm-drift");
        command
            .args(["watch", "-A", "--listen", "127.0.0.1:0"])
            .env("KUBECONFIG", lab.kubeconfig());
        let mut child = command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut line = String::new();
        BufReader::new(child.stderr.as_mut().ok_or("no stderr")?).read_line(&mut line)?;
        let address = line
            .split('/')
            .nth(2)
            .ok_or_else(|| format!("the watch did not start: {line}"))?
            .to_owned();
        Ok(Self {
            child,
            address,
            kilobytes: 0,
        })
    }

    fn wait_until(&mut self, holds: impl Fn(&str) -> bool) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < LONGEST_WAIT {
            let (mut stream, mut metrics) = (TcpStream::connect(&self.address)?, String::new());
            stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
            stream.read_to_string(&mut metrics)?;
            let resident = Command::new("ps")
                .args(["-o", "rss=", "-p", &self.child.id().to_string()])
                .output()?;
            self.kilobytes = self
                .kilobytes
                .max(str::from_utf8(&resident.stdout)?.trim().parse()?);
            if holds(&metrics) {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(200));
        }
        Err("the watch's metrics did not change".into())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
