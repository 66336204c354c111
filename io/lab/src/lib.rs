//! A real Kubernetes control plane on loopback, for Alicorn's demo and tests.
//!
//! The lab shares no code with the scheduler, so what it reads from the API server is an
//! independent account of what the scheduler did.
//!
//! ```no_run
//! use alicorn_lab::{Lab, objects};
//!
//! let mut lab = Lab::start()?;
//! lab.start_kubelet();
//! lab.api().create(&objects::node("n1", "4", "8Gi"))?;
//! assert!(lab.api().pods()?.is_empty());
//! # anyhow::Ok(())
//! ```

mod api;
mod arrivals;
mod browser;
mod burst;
mod chart;
mod cleanup;
mod clients;
mod container;
mod control_plane;
mod credentials;
mod daemon;
pub mod devices;
mod engine;
mod image;
mod kubelet;
mod licenses;
mod link;
pub mod objects;
mod pod;
mod port;
mod process;
mod programs;
mod prometheus;
mod recipe;
mod shape;
mod usage;
mod wait;
mod workload;

pub use api::{Api, Change, List};
pub use arrivals::Arrivals;
pub use browser::Browser;
pub use burst::Burst;
pub use chart::{helm, helm_with_chart};
pub use clients::Client;
pub use container::Container;
pub use control_plane::Lab;
pub use credentials::{KeyPair, User};
pub use daemon::Daemon;
pub use engine::EngineServer;
pub use image::write_image;
pub use licenses::license_files;
pub use link::Link;
pub use pod::{Condition, Pod};
pub use process::output_of;
pub use programs::find as find_program;
pub use prometheus::Prometheus;
pub use recipe::recipe;
pub use shape::Shape;
pub use usage::Usage;
pub use wait::{PATIENCE, wait_for};
pub use workload::{Pattern, Workload};
