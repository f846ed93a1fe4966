//! `eaves run`

use std::path::PathBuf;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

use super::ConfigFile;
use crate::daemon::{Daemon, Recorder, wait_for_whole_files};

#[derive(clap::Args)]
pub struct Args {
    /// Also append each reading to this file, for `eaves replay`
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// The most that FILE and its older half, FILE.1, take together
    #[arg(long, value_name = "MB", default_value_t = 100, requires = "record",
          value_parser = clap::value_parser!(u32).range(1..))]
    record_limit: u32,
}

pub fn run(file: &ConfigFile, args: Args) -> anyhow::Result<()> {
    super::system_user::assume_user(file)?;
    wait_for_whole_files(file.path()?);
    serve(async {
        let stop = stop_signal()?;
        let loaded = file.load()?;
        let open = |path: PathBuf| {
            let recorder = Recorder::open(&path, u64::from(args.record_limit) * 1_000_000);
            recorder.with_context(|| format!("cannot record to {}", path.display()))
        };
        let daemon = Daemon::start(loaded, args.record.map(open).transpose()?).await?;
        daemon.run(stop).await;
        Ok(())
    })
}

/// Runs a gateway on this thread.
pub fn serve(gateway: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    // A gateway that has lost one of its tasks would look alive; a dead one is restarted.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    crate::io::memory::keep_no_large_blocks();
    super::runtime::block_on(gateway)?
}

/// Completes at the first SIGINT or SIGTERM after this call.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => (),
            _ = terminate.recv() => (),
        }
    })
}
