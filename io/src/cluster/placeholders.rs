//! Creates placeholder pods. Each request goes out at once, and gets exactly one answer.

use std::sync::{Arc, OnceLock};

use alicorn_core::manifest::{Decoder, PlaceholderSettings};
use alicorn_core::model::Placeholder;
use alicorn_core::{Attempt, Event, WriteOutcome};
use kube::core::params::{GetParams, PostParams};
use tracing::debug;

use super::api::{Api, briefly_answered, pods_in};
use super::api_health::Right;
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
        let (this, urgent) = (self.clone(), self.api.urgent.begin());
        tokio::spawn(async move {
            let answer = this.post(attempt.clone(), &placeholder).await.unwrap_or_else(|cause| {
                let outcome = WriteOutcome::Failed(cause.to_string().into());
                Event::CreationAnswered { attempt, outcome }
            });
            debug!("creating placeholder {}: {answer:?}", placeholder.name);
            this.inbox.send(Input::Event(answer)).await;
            drop(urgent);
        });
    }

    async fn post(&self, attempt: Attempt, placeholder: &Placeholder) -> anyhow::Result<Event> {
        let pods = pods_in(&placeholder.originator.namespace);
        let manifest = self.settings.get_or_init(Default::default).manifest(placeholder);
        let create = pods.create(&PostParams::default(), manifest.into());
        match self.api.call_and_report(&CREATE, briefly_answered(create)).await {
            Ok(_) => Ok(Event::CreationAnswered { attempt, outcome: WriteOutcome::Written }),
            // The watch leaves out finished pods, so only a read shows who has the name.
            Err(failure) if failure.says(409, "already exists") => {
                let read = pods.get(placeholder.name.as_str(), &GetParams::default());
                let body = self.api.call_and_report(&READ, read).await?.body;
                let holder = Decoder::default().pod(&String::from_utf8_lossy(&body))?.into();
                Ok(Event::PlaceholderNameTaken { attempt, holder })
            }
            Err(failure) => Err(failure.into()),
        }
    }
}
