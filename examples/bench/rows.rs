//! What is compared with what.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;

use crate::fleet::{Fleet, MODEL};
use crate::measure::{Cost, Job, Lab};
use crate::{Options, Result, charts, relay, watch};

const ROUND_TRIP: Duration = Duration::from_millis(50);
const FLEET: usize = 500;
/// Makes a record of 26 kB.
const PADDING_LINES: usize = 2180;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Row {
    /// A plan, against Helm's dry run
    Plan,
    /// One release's drift, against kubectl diff
    Drift,
    /// The plan, with 50 ms added to each round trip
    Latency,
    /// Plan and drift of 1,020 objects, against 102
    Objects,
    /// The plan for a 1 MB line, against 100 kB
    String,
    /// The plan for a Secret of 1 MB, against 100 kB
    Secret,
    /// The plan for a file of 20,000 changed lines, against 2,000
    Lines,
    /// The plan for a CRD of 10,000 changed fields, against 1,000
    Crd,
    /// The plan for 3,000 changed environment variables, and their drift and revert, against 300
    List,
    /// The drift of 500 releases, against helm list
    Fleet,
    /// Drift and release-fix of 5,000 releases, against 500
    LargeFleet,
    /// The watch of 500 releases
    Watch,
    /// The watch of 5,000 releases
    LargeWatch,
}

pub struct Bench {
    lab: Lab,
    options: Options,
    charts: tempfile::TempDir,
}

/// An installed release, in a namespace of its name, and what it is to be upgraded with.
struct Upgrade {
    name: String,
    words: Vec<String>,
}

impl Upgrade {
    fn by(&self, command: &str) -> Job {
        Job::new(&format!("{command} {0} -n {0}", self.name)).with(&self.words)
    }

    fn drift(&self) -> Job {
        Job::new(&format!("helm drift diff {0} -n {0}", self.name))
    }
}

impl Bench {
    pub fn new(lab: PathBuf, options: Options) -> Result<Self> {
        Ok(Self {
            lab: Lab(lab),
            options,
            charts: tempfile::tempdir()?,
        })
    }

    fn wants(&self, row: Row) -> bool {
        self.options.rows.is_empty() || self.options.rows.contains(&row)
    }

    pub fn run(self) -> Result<()> {
        writeln!(
            std::io::stdout(),
            "\n{:34}{:>9}{:>9}{:>9}{:>10}",
            "",
            "Time, s",
            "CPU, s",
            "Peak MB",
            "Requests"
        )?;
        if [Row::Plan, Row::Drift, Row::Latency]
            .into_iter()
            .any(|row| self.wants(row))
        {
            self.one_release()?;
        }
        let growing = [
            (Row::Objects, "objects", charts::SERVICE, 17),
            (Row::String, "string", charts::STRING, 10_000),
            (Row::Secret, "secret", charts::SECRET, 10_000),
            (Row::Lines, "lines", charts::LINES, 2_000),
            (Row::Crd, "crd", charts::CRD, 1_000),
            (Row::List, "list", charts::LIST, 300),
        ];
        for (row, name, template, size) in growing.into_iter().filter(|(row, ..)| self.wants(*row))
        {
            let large = self.install_generated(&format!("{name}-large"), template, 10 * size)?;
            let small = self.install_generated(&format!("{name}-small"), template, size)?;
            let [large_plan, small_plan] = [&large, &small].map(|upgrade| {
                upgrade
                    .by("helm drift diff --detailed-exitcode")
                    .exits(&[2])
            });
            self.compare(
                &format!("{name}: plan"),
                [("10 times", &large_plan), ("once", &small_plan)],
            )?;
            if row == Row::List {
                self.edited_lists([&large, &small])?;
            }
            if row == Row::Objects {
                self.compare(
                    "objects: drift",
                    [("10 times", &large.drift()), ("once", &small.drift())],
                )?;
            }
        }
        if [Row::Fleet, Row::LargeFleet, Row::Watch, Row::LargeWatch]
            .into_iter()
            .any(|row| self.wants(row))
        {
            self.fleet()?;
        }
        Ok(())
    }

    /// Edits every variable by hand.
    fn edited_lists(&self, lists: [&Upgrade; 2]) -> Result<()> {
        for Upgrade { name, .. } in lists {
            let edit = format!(
                "kubectl get podtemplate {name} -n {name} -o json | sed 's/version 1/edited/' | kubectl replace -f -"
            );
            self.lab
                .run(&Job::new("bash -o pipefail -c").with([edit]))?;
        }
        for (title, command) in [
            ("list: drift", "diff"),
            ("list: revert", "revert --dry-run"),
        ] {
            let [large, small] = lists.map(|Upgrade { name, .. }| {
                Job::new(&format!(
                    "helm drift {command} {name} -n {name} --detailed-exitcode"
                ))
                .exits(&[2])
            });
            self.compare(title, [("10 times", &large), ("once", &small)])?;
        }
        Ok(())
    }

    fn one_release(&self) -> Result<()> {
        let Options {
            chart,
            from,
            helm_flags,
            ..
        } = &self.options;
        let upgrade = match chart {
            Some(chart) => {
                self.install("bench", from.as_ref().unwrap_or(chart), chart, helm_flags)?
            }
            None => self.install_generated("bench", charts::SERVICE, 17)?,
        };
        let plan = |title, flags: &[String]| {
            let ours = upgrade.by("helm drift diff").with(flags);
            let helms = upgrade.by("helm upgrade --dry-run=server").with(flags);
            self.compare(
                title,
                [
                    ("helm drift diff", &ours),
                    ("helm upgrade --dry-run=server", &helms),
                ],
            )
        };
        if self.wants(Row::Plan) {
            plan("plan", &[])?;
        }
        if self.wants(Row::Drift) {
            // With -n, kubectl refuses a manifest that reaches into other namespaces.
            self.lab.run(&Job::new(
                "kubectl config set-context --current --namespace bench",
            ))?;
            let pipe = "helm get manifest bench -n bench | \
                        kubectl diff --server-side --force-conflicts --concurrency 8 -f -";
            let kubectls = Job::new("bash -o pipefail -c").with([pipe]).exits(&[0, 1]);
            self.compare(
                "drift",
                [
                    ("helm drift diff", &upgrade.drift()),
                    ("kubectl diff", &kubectls),
                ],
            )?;
        }
        if self.wants(Row::Latency) {
            let port: u16 = fs::read_to_string(self.lab.0.join("port"))?
                .trim()
                .parse()?;
            let [near, far] =
                [port, relay::start(port, ROUND_TRIP)?].map(|port| format!("127.0.0.1:{port}"));
            let mut kubeconfig = tempfile::NamedTempFile::new_in(&self.lab.0)?;
            kubeconfig.write_all(
                fs::read_to_string(self.lab.kubeconfig())?
                    .replace(&near, &far)
                    .as_bytes(),
            )?;
            plan(
                "latency",
                &[format!("--kubeconfig={}", kubeconfig.path().display())],
            )?;
        }
        Ok(())
    }

    fn fleet(&self) -> Result<()> {
        self.lab
            .run(&Job::new("kubectl delete secrets -A -l owner=helm"))?;
        let chart = self.charts.path().join("fleet");
        charts::write(&chart, charts::SERVICE, 1, 1)?;
        charts::pad(&chart, PADDING_LINES)?;
        self.lab.run(&install(MODEL.0, MODEL.1, &chart))?;
        let fleet = Fleet::from_model(&self.lab.kubeconfig())?;
        fleet.add(0..FLEET)?;

        let drift = Job::new("helm drift diff -A --detailed-exitcode").exits(&[2]);
        if self.wants(Row::Fleet) {
            let title = format!("fleet, with records of {} kB", fleet.record_bytes()? / 1000);
            let list = Job::new("helm list -A --max 0");
            self.compare(
                &title,
                [
                    ("helm drift diff -A", &drift),
                    ("helm list -A --max 0", &list),
                ],
            )?;
        }
        if self.wants(Row::Watch) {
            watch::measure(&self.lab, FLEET)?;
        }
        if self.wants(Row::LargeFleet) {
            let fix =
                Job::new("helm drift release-fix -A --dry-run --detailed-exitcode").exits(&[2]);
            let small = self.lab.measure([&drift, &fix], self.options.runs)?;
            fleet.add(FLEET..10 * FLEET)?;
            let large = self.lab.measure([&drift, &fix], self.options.runs)?;
            print(
                "large-fleet: drift",
                [("10 times", large[0]), ("once", small[0])],
            )?;
            print(
                "large-fleet: release-fix",
                [("10 times", large[1]), ("once", small[1])],
            )?;
        } else if self.wants(Row::LargeWatch) {
            fleet.add(FLEET..10 * FLEET)?;
        }
        if self.wants(Row::LargeWatch) {
            watch::measure(&self.lab, 10 * FLEET)?;
        }
        Ok(())
    }

    fn install_generated(&self, name: &str, template: &str, size: usize) -> Result<Upgrade> {
        let [old, new] = [1, 2].map(|version| self.charts.path().join(format!("{name}-{version}")));
        charts::write(&old, template, size, 1)?;
        charts::write(&new, template, size, 2)?;
        self.install(name, &old, &new, &[])
    }

    fn install(&self, name: &str, old: &Path, new: &Path, flags: &[String]) -> Result<Upgrade> {
        self.lab.run(&install(name, name, old).with(flags))?;
        Ok(Upgrade {
            name: name.to_owned(),
            words: [&[new.display().to_string()], flags].concat(),
        })
    }

    fn compare(
        &self,
        title: &str,
        [(name, job), (other_name, other_job)]: [(&str, &Job); 2],
    ) -> Result<()> {
        let [cost, other_cost] = self.lab.measure([job, other_job], self.options.runs)?;
        print(title, [(name, cost), (other_name, other_cost)])
    }
}

fn install(name: &str, namespace: &str, chart: &Path) -> Job {
    Job::new(&format!(
        "helm install {name} -n {namespace} --create-namespace"
    ))
    .with([chart.display()])
}

fn print(title: &str, costs: [(&str, Cost); 2]) -> Result<()> {
    let mut out = std::io::stdout();
    writeln!(out, "{title}")?;
    for (
        name,
        Cost {
            seconds,
            cpu_seconds,
            megabytes,
            requests,
        },
    ) in costs
    {
        writeln!(
            out,
            "  {name:32}{seconds:9.2}{cpu_seconds:9.2}{megabytes:9.0}{requests:10}"
        )?;
    }
    let [(_, one), (_, other)] = costs;
    let (time, cpu) = (
        one.seconds / other.seconds,
        one.cpu_seconds / other.cpu_seconds,
    );
    let (memory, requests) = (
        one.megabytes / other.megabytes,
        one.requests as f64 / other.requests as f64,
    );
    Ok(writeln!(
        out,
        "  {:32}{time:9.2}{cpu:9.2}{memory:9.2}{requests:10.2}",
        "ratio"
    )?)
}
