//! Real programs that submit gangs, run against Alicorn.

mod ray;
mod site;
mod spark;

use std::path::Path;

use anyhow::Result;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
#[non_exhaustive]
pub enum Client {
    Spark,
    RayYunikorn,
    RayVolcano,
    RaySchedulerPlugins,
}

impl Client {
    /// Submits a gang to a cluster that lacks room for its last pod, then frees the room. Fails if a pod starts too
    /// early, in the wrong queue or never. Otherwise says how the job went.
    pub fn run(self, alicorn: &Path) -> Result<String> {
        match self {
            Self::Spark => spark::run(alicorn),
            Self::RayYunikorn => ray::run(alicorn, ray::Mode::Yunikorn),
            Self::RayVolcano => ray::run(alicorn, ray::Mode::Volcano),
            Self::RaySchedulerPlugins => ray::run(alicorn, ray::Mode::SchedulerPlugins),
        }
    }
}
