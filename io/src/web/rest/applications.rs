//! Applications: live, completed, failed and rejected.

use std::collections::BTreeMap;

use alicorn_core::State;
use alicorn_core::engine::{ApplicationDetail, ApplicationHistory, ApplicationStage, Engine};
use alicorn_core::model::{
    Amount, ApplicationId, NodeName, QueuePath, ResourceName, Resources, Text,
};
use alicorn_core::si::AllocationKey;

use super::allocations::{Allocation, Ask, allocation, ask};
use super::common::{Answer, Failure, RestRequest, answer};
use super::shape::{Amounts, PARTITION, amounts, nanoseconds};

const ACTIVE_STATES: [&str; 6] =
    ["new", "accepted", "running", "completing", "failing", "resuming"];
/// YuniKorn sums usage by the nodes' instance type, and calls it this where it does not know it.
const INSTANCE_TYPE: &str = "UNKNOWN";

bodies! {
    Application {
        always {
            #[serde(rename = "applicationID")] application_id: ApplicationId,
            partition: &'static str,
            queue_name: QueuePath,
            resource_history: ResourceHistory,
        }
        application_state: String,
        user: Text,
        groups: Vec<Text>,
        submission_time: i64,
        start_time: Option<u64>,
        finished_time: Option<i64>,
        rejected_message: Option<Text>,
        state_log: Vec<StateChange>,
        used_resource: Resources,
        max_used_resource: Amounts,
        pending_resource: Resources,
        max_request_priority: i32,
        has_reserved: bool,
        reservations: Vec<String>,
        requests: Vec<Ask>,
        allocations: Vec<Allocation>,
        placeholder_data: Vec<Placeholders>,
    }

    Placeholders {
        always {}
        task_group_name: Text,
        count: u64,
        min_resource: Resources,
        replaced: u64,
        timedout: u64,
    }

    StateChange {
        always { time: i64, application_state: String, }
    }

    ResourceHistory {
        always {}
        resource_usage: BTreeMap<&'static str, Amounts>,
        preempted_resource: BTreeMap<&'static str, Amounts>,
        placeholder_resource: BTreeMap<&'static str, Amounts>,
    }
}

type Ids<'a> = Vec<&'a ApplicationId>;
type Reservations = BTreeMap<AllocationKey, NodeName>;

pub(super) fn one(engine: &Engine, request: &RestRequest) -> Answer {
    let id = ApplicationId::from(request.path.get("application").unwrap_or_default());
    let is_in_queue = members(engine, request)?.is_none_or(|members| members.contains(&&id));
    let detail = engine.application(&id).filter(|_| is_in_queue);
    let detail = detail.ok_or_else(|| Failure::not_found("Application"))?;
    answer(live(&detail, &engine.reservations(), request.state.as_ref()))
}

pub(super) fn list(engine: &Engine, request: &RestRequest) -> Answer {
    let state = request.path.get("state").unwrap_or("active").to_ascii_lowercase();
    let stories = match (state.as_str(), members(engine, request)?) {
        ("active", members) => {
            let status = request.query.get("status").unwrap_or_default().to_ascii_lowercase();
            if !(status.is_empty() || ACTIVE_STATES.contains(&status.as_str())) {
                let allowed = ACTIVE_STATES.join(",");
                let message = format!("Only following active statuses are allowed: {allowed}");
                return Err(Failure::bad_request(message));
            }
            let mut all = active(
                engine,
                members.unwrap_or_else(|| engine.application_ids().collect()),
                request,
            );
            all.retain(|it| {
                status.is_empty() || it.application_state.eq_ignore_ascii_case(&status)
            });
            return answer(all);
        }
        ("rejected" | "completed", None) => ended(engine),
        (_, members) => {
            let allowed = if members.is_some() { "active" } else { "active, rejected, completed" };
            let message = format!("Only following application states are allowed: {allowed}");
            return Err(Failure::bad_request(message));
        }
    };
    let chosen = stories
        .filter(|history| (history.state() == ApplicationStage::Rejected) == (state == "rejected"));
    answer(Vec::from_iter(chosen.map(past)))
}

pub(super) fn all(engine: &Engine, request: &RestRequest) -> Vec<Application> {
    let mut all = active(engine, engine.application_ids().collect(), request);
    all.extend(ended(engine).map(past));
    all
}

/// Of the queue that the path names, if it names one.
fn members<'a>(engine: &'a Engine, request: &RestRequest) -> Result<Option<Ids<'a>>, Failure> {
    let Some(queue) = request.queue()? else { return Ok(None) };
    let members = engine.application_ids_in(&queue).ok_or_else(|| Failure::not_found("Queue"))?;
    Ok(Some(members.collect()))
}

fn ended(engine: &Engine) -> impl Iterator<Item = &ApplicationHistory> {
    engine.stories().filter(|history| history.finished().is_some())
}

fn active(engine: &Engine, ids: Ids<'_>, request: &RestRequest) -> Vec<Application> {
    let (reservations, state) = (engine.reservations(), request.state.as_ref());
    ids.into_iter()
        .filter_map(|id| Some(live(&engine.application(id)?, &reservations, state)))
        .collect()
}

fn live(
    detail: &ApplicationDetail,
    reservations: &Reservations,
    state: Option<&State>,
) -> Application {
    let ApplicationDetail { story: history, asks, allocations, .. } = detail;
    let mut body = past(history);
    for report in asks {
        let key = &report.allocation.key;
        body.reservations.extend(reservations.get(key).map(|node| format!("{node}|{key}")));
        body.pending_resource += &report.allocation.resources;
        body.max_request_priority = body.max_request_priority.max(report.allocation.priority);
        body.requests.push(ask(report, state));
    }
    for (node, placed) in allocations {
        body.used_resource += &placed.allocation.resources;
        body.allocations.push(allocation(node, placed));
    }
    Application { has_reserved: !body.reservations.is_empty(), ..body }
}

fn past(history: &ApplicationHistory) -> Application {
    let by_instance_type = |sums: &BTreeMap<ResourceName, Amount>| {
        (!sums.is_empty()).then(|| (INSTANCE_TYPE, amounts(sums))).into_iter().collect()
    };
    let changes = history.milestones.iter().map(|(at, state)| StateChange {
        time: nanoseconds(*at),
        application_state: state.to_string(),
    });
    let placeholders = history.placeholders.iter().map(|(group, data)| Placeholders {
        task_group_name: group.clone(),
        count: data.count,
        min_resource: data.resources.clone(),
        replaced: data.replaced,
        timedout: data.timed_out,
    });
    // In YuniKorn the three sums do not overlap.
    let mut used = history.spent.clone();
    for (resource, amount) in history.preempted.iter().chain(&history.reserved) {
        used.entry(resource.clone()).and_modify(|sum| *sum -= amount);
    }
    used.retain(|_, sum| *sum != 0);
    Application {
        application_id: history.application.id.clone(),
        partition: PARTITION,
        queue_name: history.queue.clone(),
        resource_history: ResourceHistory {
            resource_usage: by_instance_type(&used),
            preempted_resource: by_instance_type(&history.preempted),
            placeholder_resource: by_instance_type(&history.reserved),
        },
        application_state: history.state().to_string(),
        user: history.application.user.name.clone(),
        groups: history.application.user.groups.clone(),
        submission_time: nanoseconds(history.submitted),
        start_time: history.started.map(|started| started.0),
        finished_time: history.finished().map(nanoseconds),
        rejected_message: history.rejection.clone(),
        state_log: changes.collect(),
        placeholder_data: placeholders.collect(),
        max_used_resource: amounts(&history.peak),
        max_request_priority: i32::MIN,
        ..Application::default()
    }
}
