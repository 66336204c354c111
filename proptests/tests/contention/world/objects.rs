//! The API server's objects, kept in step with the oracle's view.

use alicorn_core::manifest::PlaceholderSettings;
use alicorn_core::model::Placeholder;
use alicorn_core::{BindOutcome, Event};
use serde_json::{Value, json};

use super::{World, node_name};
use crate::history::{self, Job, Node};
use crate::manifests;
use crate::oracle::{Pod, State};
use crate::throttle::Bind;

impl World {
    pub(super) fn submit(&mut self, job: &Job) -> String {
        let (number, name) = (self.cluster.jobs.len(), format!("j{:03}", self.cluster.jobs.len()));
        let job = &Job { queue: self.open_queue(job.queue), ..job.clone() };
        self.cluster.jobs.push(job.clone());
        if let history::Kind::PodGroup { .. } = job.kind {
            self.pod_groups.push(manifests::pod_group(&name, job));
            self.show_pod_group(self.pod_groups.len() - 1);
        }
        for (index, size) in job.pods.iter().enumerate() {
            let pod = Pod {
                name: format!("{name}-{index}"),
                job: number,
                size: *size,
                state: State::Waiting,
                is_placeholder: false,
                bound_at: 0,
            };
            self.create(manifests::pod(&pod.name, *size, &name, job));
            self.cluster.pods.push(pod);
        }
        name
    }

    pub(super) fn create_placeholder(&mut self, placeholder: &Placeholder) {
        let mut json: Value =
            serde_json::from_str(&PlaceholderSettings::default().manifest(placeholder)).unwrap();
        json["spec"]["priority"] = placeholder.originator.priority.into();
        let model = self.pod_mut(placeholder.originator.name.as_str()).unwrap().clone();
        let group = &json["metadata"]["annotations"]["yunikorn.apache.org/task-group-name"];
        let mut sizes = self.cluster.jobs[model.job].pods.iter();
        let size = *sizes.find(|it| *group == Job::task_group_of(**it)).unwrap();
        self.cluster.pods.push(Pod {
            name: placeholder.name.to_string(),
            size,
            is_placeholder: true,
            ..model
        });
        self.create(json);
    }

    pub(super) fn add_node(&mut self, node: Node) {
        let (number, uid) = (self.nodes.len(), self.uid());
        self.nodes.push(manifests::node(&node_name(number), &uid, &node));
        self.cluster.nodes.push(node);
        if node.has_daemon {
            let mut pod = manifests::foreign_pod(&format!("daemon-{number}"), [1, 0]);
            pod["metadata"]["ownerReferences"] = json!([{"kind": "DaemonSet"}]);
            pod["spec"]["nodeName"] = node_name(number).into();
            self.create(pod);
        }
        self.show_node(number);
    }

    pub(super) fn land(&mut self, (attempt, pod, node): Bind) {
        let exists = self
            .pods
            .get(pod.name.as_str())
            .is_some_and(|it| it["metadata"]["uid"] == pod.uid.as_str());
        let outcome =
            if exists { BindOutcome::Assigned } else { BindOutcome::Refused("not found".into()) };
        self.inbox.push_back(Event::BindAnswered { attempt, outcome });
        if exists {
            let since =
                manifests::time(self.pod_mut(pod.name.as_str()).map_or(0, |it| it.bound_at));
            self.edit(pod.name.as_str(), |pod| {
                pod["spec"]["nodeName"] = node.as_str().into();
                pod["status"]["conditions"] =
                    json!([{"type": "PodScheduled", "lastTransitionTime": since}]);
            });
        }
    }

    /// The pods stay in the order in which they began to run.
    pub(super) fn count_on(&mut self, name: &str, node: usize) {
        let mut pod = self
            .cluster
            .pods
            .remove(self.cluster.pods.iter().position(|it| it.name == name).unwrap());
        pod.state = if pod.is_placeholder { State::Holding(node) } else { State::Running(node) };
        pod.bound_at = self.cluster.now;
        if !pod.is_placeholder {
            self.cluster.started.insert(pod.job);
            *self.binds.entry(pod.job).or_default() += 1;
        }
        self.cluster.pods.push(pod);
    }

    pub(super) fn finish(&mut self, name: &str, phase: &str) {
        let job = self.pod_mut(name).unwrap().job;
        self.cluster.succeeded.extend((phase == "Succeeded").then_some(job));
        self.log.push(format!("  {}: {name} ends", self.now.0 / 1000));
        self.edit(name, |pod| pod["status"]["phase"] = phase.into());
        self.cluster.pods.retain(|pod| pod.name != name);
    }

    pub(super) fn create(&mut self, mut pod: Value) {
        pod["metadata"]["uid"] = self.uid().into();
        pod["metadata"]["creationTimestamp"] = manifests::time(self.now.0 / 1000).into();
        let name = pod["metadata"]["name"].as_str().unwrap().to_owned();
        self.pods.insert(name.clone(), pod);
        self.edit(&name, |_| {});
    }

    pub(super) fn edit(&mut self, name: &str, edit: impl FnOnce(&mut Value)) {
        let pod = self.pods.get_mut(name).unwrap();
        edit(pod);
        self.inbox.push_back(Event::PodSeen(self.decoder.pod(&pod.to_string()).unwrap().into()));
    }

    pub(super) fn delete(&mut self, name: &str) {
        let uid = self.pods.remove(name).map(|pod| pod["metadata"]["uid"].as_str().unwrap().into());
        self.inbox.extend(uid.map(Event::PodGone));
        self.cluster.pods.retain(|pod| pod.name != name);
        self.nominations.remove(name);
    }

    pub(super) fn show_node(&mut self, number: usize) {
        self.inbox.push_back(Event::NodeSeen(
            self.decoder.node(&self.nodes[number].to_string()).unwrap().into(),
        ));
    }

    pub(super) fn show_pod_group(&mut self, number: usize) {
        let (kind, group) = &self.pod_groups[number];
        let (id, status) = self.decoder.pod_group_of(*kind, &group.to_string()).unwrap();
        self.inbox.push_back(Event::WorkloadSeen(id, status));
    }

    pub(super) fn pod_mut(&mut self, name: &str) -> Option<&mut Pod> {
        self.cluster.pods.iter_mut().find(|pod| pod.name == name)
    }

    pub(super) fn uid(&mut self) -> String {
        self.serial += 1;
        format!("uid-{:05}", self.serial)
    }
}
