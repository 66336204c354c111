//! Keeps the core's role, the watches and a remote engine in line with this process's [`LeaderState`].

use std::future::pending;

use alicorn_core::Event;
use alicorn_core::engine::Config;
use tokio::sync::watch;
use tracing::{info, warn};

use super::{Inbox, Input, Tasks, first_failure};
use crate::cluster::{LastGood, LeaderState, WriteFence};
use crate::grpc::RemoteEngine;

pub(super) async fn track(
    fence: &WriteFence,
    inbox: &Inbox,
    last_good: &LastGood,
    remote: Option<(RemoteEngine, watch::Receiver<Config>)>,
    start_watches: impl Fn(&mut Tasks),
) -> anyhow::Error {
    let mut watches = Tasks::new();
    loop {
        let leader_state = fence.leader_state();
        match leader_state {
            LeaderState::WaitingForYuniKorn(_) => warn!("{leader_state}"),
            LeaderState::Leading { .. } | LeaderState::Standby(_) => info!("{leader_state}"),
        }
        if leader_state.is_leading() {
            // A leader needs lists that show all that its predecessor wrote.
            watches.shutdown().await;
            inbox.send(Input::Event(Event::Lead)).await;
            if remote.is_none()
                && let Some(saved) = last_good.read().await
            {
                inbox.send(Input::Event(Event::QueuesRestored(saved.queues.into()))).await;
            }
        }
        if watches.is_empty() {
            start_watches(&mut watches);
        }
        // A registration would throw the leader out of the engine, so it counts as a write.
        let engine = async {
            if let Some((engine, configs)) = remote.as_ref().filter(|_| leader_state.is_leading()) {
                fence.until(WriteFence::may_write).await;
                let connection = engine.keep_connected(configs.clone(), inbox.clone());
                if let Ok(error) = fence.during(connection).await {
                    return error;
                }
            }
            pending().await
        };
        tokio::select! {
            biased;
            () = fence.until(|fence| fence.leader_state() != leader_state) => {}
            error = first_failure(&mut watches) => return error,
            error = engine => return error,
        }
        if leader_state.is_leading() {
            inbox.send(Input::Event(Event::Follow)).await;
            if remote.is_some() {
                inbox.send(Input::EngineLost).await;
            }
        }
    }
}
