//! Times `step` for `cargo lab bench`, on a workload that is given as JSON, or on a shape and its scale.
//!
//! The time is that of every call of `step`, from the first list on. Decoding is left out.

mod cluster;

use std::io::{Write, stdout};
use std::time::Duration;

use alicorn_lab::{Shape, Usage, Workload};
use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use self::cluster::Cluster;

#[global_allocator]
static AS_IN_THE_DAEMON: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let before = Usage::of(std::process::id())?.resident_mib;
    let cluster = match &Vec::from_iter(std::env::args().skip(1))[..] {
        [workload] => drain(serde_json::from_str(workload)?)?,
        [shape, scale] => {
            let shape = Shape::ALL.iter().find(|it| it.name == shape).context("no such shape")?;
            let scale = if scale == "largest" { shape.largest_scale() } else { scale.parse()? };
            Cluster::playing(shape, scale, Default::default())?
        }
        _ => bail!("give a workload as JSON, or a shape and a scale"),
    };
    let mib = Usage::of(std::process::id())?.peak_mib - before;
    let [seconds, longest] = [cluster.spent, cluster.longest].map(|it| it.as_secs_f64());
    writeln!(
        stdout(),
        "{}",
        json!({"seconds": seconds, "longest": longest, "mib": mib, "work": cluster.work, "most_work": cluster.most_work})
    )?;
    // Freeing it all would only take time.
    std::process::exit(0)
}

fn drain(workload: Workload) -> Result<Cluster> {
    let nodes = (0..workload.nodes).map(|number| workload.node(number));
    let objects = nodes.chain((0..workload.pods).map(|number| workload.pod(number)));
    let mut cluster = Cluster::listing(&workload.queues_yaml(), objects)?;
    cluster.run(|cluster| cluster.bound == workload.pods, Duration::from_secs(86_400))?;
    ensure!(cluster.bound == workload.pods, "only {} pods were bound", cluster.bound);
    Ok(cluster)
}
