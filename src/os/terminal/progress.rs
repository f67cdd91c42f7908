//! A spinner on stderr, for work that turns out to be slow.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio::task::JoinHandle;

use crate::util::text::inert;

/// Quick work shows nothing.
const SPINNER_AFTER: Duration = Duration::from_millis(300);
/// Without a terminal, a log gets a plain line this often.
const LOG_EVERY: Duration = Duration::from_secs(5);

/// Shows what is going on until it is dropped.
pub struct Progress {
    bar: ProgressBar,
    ticker: Option<JoinHandle<()>>,
}

impl Progress {
    pub fn start(activity: &str) -> Self {
        let bar = ProgressBar::hidden().with_style(ProgressStyle::default_spinner());
        let progress = Self {
            ticker: Some(tokio::spawn(show(bar.clone()))),
            bar,
        };
        progress.set(activity);
        progress
    }

    /// For work that nobody waits for.
    pub fn hidden() -> Self {
        Self {
            bar: ProgressBar::hidden(),
            ticker: None,
        }
    }

    pub fn set(&self, activity: &str) {
        self.bar.set_message(inert(activity).into_owned());
    }
}

async fn show(bar: ProgressBar) {
    let target = ProgressDrawTarget::stderr();
    if target.is_hidden() {
        loop {
            tokio::time::sleep(LOG_EVERY).await;
            super::say(&format!("{}…", bar.message()));
        }
    }
    tokio::time::sleep(SPINNER_AFTER).await;
    bar.set_draw_target(target);
    bar.enable_steady_tick(Duration::from_millis(100));
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.ticker.iter().for_each(JoinHandle::abort);
        self.bar.finish_and_clear();
    }
}
