//! `helm drift why`: why a release is failed or unhealthy, and the way back.

use super::flags::{OutputFlags, SessionFlags};
use super::output::Output;
use crate::clients::helm::Args;
use crate::util::error::{Exit, Result};

pub const NOT_FOR_WHY: &[&str] = &["summary", "only", "skip", "show-objects"];

pub const EPILOGUE: &str = "\
With --detailed-exitcode, exit 2 means that the release is not deployed, or that something is not ready.

Examples:
  helm drift why shop -n prod
  helm drift why shop -o json";

#[derive(clap::Args)]
pub struct Why {
    /// The release
    #[arg(value_name = "RELEASE")]
    release: String,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    session: SessionFlags,
}

impl Why {
    pub async fn run(self, args: Args) -> Result<Exit> {
        args.refuse_unknown_flags("helm drift why")?;
        let session = self.session.open(&args).await?;
        let findings = session.diagnose(&self.release).await?;
        let output = Output::new(&self.output, &session, &args);
        output.finish(&output.report(vec![findings], Vec::new()))
    }
}
