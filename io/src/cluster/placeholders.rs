//! Creates placeholder pods. Each request goes out at once, and gets exactly one answer.

use std::sync::{Arc, OnceLock};

use alicorn_core::manifest::{Decoder, PlaceholderSettings};
use alicorn_core::model::Placeholder;
use alicorn_core::{Attempt, Event, WriteOutcome};
use kube::core::params::{GetParams, PostParams};
use tracing::debug;

use super::api::{Api, pods_in};
use super::api_health::Right;
use super::evictions::{DELETE, deletion};
use crate::daemon::{Inbox, Input};

static CREATE: Right = Right::new("create", "pods");
const READ: Right = Right::new("get", "pods");

#[derive(Clone)]
pub(crate) struct Placeholders {
    api: Api,
    inbox: Inbox,
    settings: Arc<OnceLock<PlaceholderSettings>>,
}

impl Placeholders {
    pub fn new(api: Api, inbox: Inbox) -> Self {
        Self { api, inbox, settings: Arc::default() }
    }

    /// To be called once, before the scheduler leads.
    pub fn configure(&self, settings: PlaceholderSettings) {
        self.settings.get_or_init(|| settings);
    }

    pub fn create(&self, attempt: Attempt, placeholder: Arc<Placeholder>) {
        let this = self.clone();
        tokio::spawn(async move {
            let outcome = match this.provide(&placeholder).await {
                Ok(()) => WriteOutcome::Written,
                Err(cause) => WriteOutcome::Failed(cause.to_string().into()),
            };
            debug!("creating placeholder {}: {outcome:?}", placeholder.name);
            this.inbox.send(Input::Event(Event::CreationAnswered { attempt, outcome })).await;
        });
    }

    /// The watch leaves out finished pods, so only a read shows a placeholder that a kubelet has ended.
    async fn provide(&self, placeholder: &Placeholder) -> anyhow::Result<()> {
        let (pods, name) = (pods_in(&placeholder.originator.namespace), placeholder.name.as_str());
        let manifest = self.settings.get_or_init(Default::default).manifest(placeholder);
        let request = || pods.create(&PostParams::default(), manifest.clone().into());
        let create = || self.api.call_and_report(&CREATE, request());
        match create().await {
            Err(failure) if failure.says(409, "already exists") => {}
            outcome => return Ok(outcome.map(drop)?),
        }
        let read = pods.get(name, &GetParams::default());
        let holder = match self.api.call_and_report(&READ, read).await {
            Err(failure) if failure.code() == Some(404) => return Ok(create().await.map(drop)?),
            holder => Decoder::default().pod(&String::from_utf8_lossy(&holder?.body))?,
        };
        anyhow::ensure!(holder.is_placeholder(), "another pod has the name {name}");
        if holder.finished {
            self.api.call_and_report(&DELETE, deletion(&holder.reference())).await?;
            create().await?;
        }
        Ok(())
    }
}
