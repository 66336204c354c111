//! The webhook's cache of namespaces, PriorityClasses and settings, from which each decision gets its input.

use std::sync::Arc;

use alicorn_simulate::admission::review::{Object, Request, Submitted, Verdict};
use alicorn_simulate::admission::{Context, Maps, Settings, mutate, validate};
use alicorn_simulate::queue_file::MAP_NAMES;
use alicorn_simulate::{ConfigMap, Keys};
use tokio::sync::watch;
use tracing::{info, warn};

use crate::cluster::{Api, Reflector};
use crate::daemon::Tasks;
use crate::logging;

type MapReflectors = [Reflector<ConfigMap>; 2];

#[derive(Clone)]
pub(super) struct ClusterCache {
    pub own_namespace: Arc<str>,
    namespaces: Reflector<Object>,
    priority_classes: Reflector<Object>,
    maps: MapReflectors,
    settings: watch::Receiver<Arc<Settings>>,
}

impl ClusterCache {
    /// Returns once everything has been listed.
    pub async fn watch(api: &Api, own_namespace: &str, tasks: &mut Tasks) -> Self {
        let mut all = |path| Reflector::start(api, path, None, tasks);
        let mut namespaces = all("/api/v1/namespaces");
        let mut priority_classes = all("/apis/scheduling.k8s.io/v1/priorityclasses");
        let path = format!("/api/v1/namespaces/{own_namespace}/configmaps");
        let mut maps = MAP_NAMES.map(|name| Reflector::start(api, &path, Some(name), tasks));
        namespaces.listed().await;
        priority_classes.listed().await;
        for map in &mut maps {
            map.listed().await;
        }

        let (sender, settings) = watch::channel(load(&maps, &Settings::default()));
        let mut followed = maps.clone();
        tasks.spawn(async move {
            loop {
                let [first, second] = &mut followed;
                tokio::select! {
                    () = first.changed() => {}
                    () = second.changed() => {}
                }
                let previous = sender.borrow().clone();
                sender.send_replace(load(&followed, &previous));
            }
        });
        Self { own_namespace: own_namespace.into(), namespaces, priority_classes, maps, settings }
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    pub fn mutate(&self, request: &Request<Submitted>) -> Verdict {
        let annotations = |reflector: &Reflector<Object>, name| {
            reflector.get(name).and_then(|it| it.metadata).unwrap_or_default().annotations
        };
        let class = &request.object.fields.spec.priority_class_name;
        let context = Context {
            settings: &self.settings(),
            own_namespace: &self.own_namespace,
            namespace: &annotations(&self.namespaces, &request.namespace),
            priority_class: &annotations(&self.priority_classes, class),
        };
        mutate(request, &context)
    }

    pub fn validate(&self, request: &Request<ConfigMap>) -> Verdict {
        validate(request, &self.own_namespace, present(&self.maps))
    }
}

fn present([first, second]: &MapReflectors) -> Maps {
    let [first_name, second_name] = MAP_NAMES;
    [first.get(first_name), second.get(second_name)]
}

/// Logs only what is new since `previous`.
fn load(maps: &MapReflectors, previous: &Settings) -> Arc<Settings> {
    let maps = present(maps);
    let maps = Vec::from_iter(maps.iter().flatten());
    logging::set_level(Keys::read(&maps, None).ok().and_then(|keys| keys.log_level));
    let settings = Settings::read(&maps);
    for fault in settings.faults.iter().filter(|it| !previous.faults.contains(it)) {
        warn!("{fault}; its default applies");
    }
    for note in settings.notes.iter().filter(|it| !previous.notes.contains(it)) {
        warn!("{note}");
    }
    info!("read the webhook's settings");
    settings.into()
}
