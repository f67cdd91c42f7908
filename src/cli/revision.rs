//! `helm drift revision`: what differs between two stored revisions.

use super::flags::{OutputFlags, SessionFlags};
use super::output::Output;
use super::parse::needless;
use crate::clients::helm::Args;
use crate::planner::revisions;
use crate::util::error::{Exit, Result};

pub const EXAMPLES: &str = "\
Examples:
  helm drift revision shop 6
  helm drift revision shop 3 5 -o markdown";

#[derive(clap::Args)]
#[command(arg = needless("yes").short('y'))]
pub struct Revision {
    /// The release
    #[arg(value_name = "RELEASE")]
    release: String,
    /// The revision to start from
    #[arg(value_name = "REVISION")]
    from: String,
    /// The revision to compare it with. The default is the last one
    #[arg(value_name = "REVISION")]
    to: Option<String>,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    session: SessionFlags,
}

impl Revision {
    pub async fn run(self, args: Args) -> Result<Exit> {
        args.refuse_unknown_flags("helm drift revision")?;
        let session = self.session.open(&args).await?;
        let findings =
            revisions::compare(&session, &self.release, &self.from, self.to.as_deref()).await?;
        let output = Output::new(&self.output, &session, &args);
        output.finish(&output.report(vec![findings], Vec::new()))
    }
}
