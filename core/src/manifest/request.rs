//! What a pod takes of its node, by the arithmetic of Kubernetes 1.36.

use std::collections::BTreeMap;

use super::pool::Names;
use super::quantity::{self, Nanos};
use super::raw::{Container, Pod, Requirements, ResourceList};
use crate::model::Resources;

/// Sums are exact, and rounded up once at the end. The error names the quantity at fault.
pub(super) fn total(pod: &Pod<'_>, names: &mut Names) -> Result<Resources, String> {
    let sizes = Sizes::of(pod);
    let mut total = sizes.containers()?;
    total.0.extend(sizes.pod_level()?.0);
    total.add(&Amounts::read(&pod.spec.overhead)?);
    total.0.remove("pods");
    let rounded = total.0.iter().map(|(resource, amount)| match amount.round_up(resource) {
        Ok(amount) => Ok((names.share(quantity::model_name(resource)), amount)),
        Err(error) => Err(format!("the total of {resource} {error}")),
    });
    let mut amounts = rounded.collect::<Result<Vec<_>, _>>()?;
    amounts.push((names.share("pods"), 1));
    Ok(amounts.into_iter().collect())
}

#[derive(Default)]
struct Amounts<'a>(BTreeMap<&'a str, Nanos>);

impl<'a> Amounts<'a> {
    fn read(list: &'a ResourceList<'a>) -> Result<Self, String> {
        let entries = list.iter().map(|(resource, quantity)| {
            quantity::read(resource, quantity.as_str()).map(|(exact, _)| (&**resource, exact))
        });
        entries.collect::<Result<_, _>>().map(Self)
    }

    fn add(&mut self, other: &Self) {
        self.combine(other, Nanos::plus);
    }

    fn raise_to(&mut self, other: &Self) {
        self.combine(other, Nanos::max);
    }

    fn combine(&mut self, other: &Self, operation: fn(Nanos, Nanos) -> Nanos) {
        for (resource, amount) in &other.0 {
            let own = self.0.entry(resource).or_default();
            *own = operation(*own, *amount);
        }
    }
}

/// What the kubelet reports for a container or pod that it has started.
#[derive(Clone, Copy)]
struct Granted<'a> {
    applied: &'a ResourceList<'a>,
    allocated: &'a ResourceList<'a>,
}

impl<'a> Granted<'a> {
    fn new(applied: &'a Option<Requirements<'a>>, allocated: &'a ResourceList<'a>) -> Option<Self> {
        applied.as_ref().map(|applied| Self { applied: &applied.requests, allocated })
    }
}

/// The sizes of a pod's parts, which differ from its spec while it is being resized in place.
struct Sizes<'a> {
    pod: &'a Pod<'a>,
    granted: BTreeMap<&'a str, Granted<'a>>,
    is_resize_refused: bool,
}

impl<'a> Sizes<'a> {
    fn of(pod: &'a Pod<'a>) -> Self {
        let status = &pod.status;
        let statuses = status.container_statuses.iter().chain(&status.init_container_statuses);
        let granted = statuses.filter_map(|container| {
            let granted = Granted::new(&container.resources, &container.allocated_resources)?;
            Some((&*container.name, granted))
        });
        let pending = status.conditions.iter().find(|it| it.r#type == "PodResizePending");
        let resize = pending.map_or(&status.resize, |condition| &condition.reason);
        Self { pod, granted: granted.collect(), is_resize_refused: *resize == "Infeasible" }
    }

    /// The most that the containers need at any one time.
    fn containers(&self) -> Result<Amounts<'a>, String> {
        let (mut running, mut start_up) = (Amounts::default(), Amounts::default());
        for container in &self.pod.spec.init_containers {
            if container.is_sidecar() {
                running.add(&self.container(container)?);
            } else {
                let mut step = Amounts::read(&container.resources.requests)?;
                step.add(&running);
                start_up.raise_to(&step);
            }
        }
        for container in &self.pod.spec.containers {
            running.add(&self.container(container)?);
        }
        running.raise_to(&start_up);
        Ok(running)
    }

    fn container(&self, container: &'a Container<'a>) -> Result<Amounts<'a>, String> {
        self.size(&container.resources.requests, self.granted.get(&*container.name).copied())
    }

    /// The pod-level requests, which take the place of its containers'.
    fn pod_level(&self) -> Result<Amounts<'a>, String> {
        let Pod { spec, status, .. } = self.pod;
        let asked = &spec.resources.requests;
        if asked.is_empty() {
            return Ok(Amounts::default());
        }
        let size =
            self.size(asked, Granted::new(&status.resources, &status.allocated_resources))?;
        let supported = asked.keys().map(|resource| &**resource).filter(|resource| {
            matches!(*resource, "cpu" | "memory") || resource.starts_with("hugepages-")
        });
        let amount = |resource| (resource, size.0.get(resource).copied().unwrap_or_default());
        Ok(Amounts(supported.map(amount).collect()))
    }

    /// Until a resize is complete, either size may be the real one. A size that the kubelet refused never will be.
    fn size(
        &self,
        asked: &'a ResourceList,
        granted: Option<Granted<'a>>,
    ) -> Result<Amounts<'a>, String> {
        let Some(Granted { applied, allocated }) = granted else { return Amounts::read(asked) };
        let mut size = Amounts::read(applied)?;
        size.raise_to(&Amounts::read(allocated)?);
        if !self.is_resize_refused {
            size.raise_to(&Amounts::read(asked)?);
        }
        Ok(size)
    }
}
