use serde_json::Value;

use super::*;

fn uid() -> PodUid {
    "u".into()
}

impl Conditions {
    fn show(&mut self, version: &str, message: Option<&str>) {
        let ours = message.map(|message| {
            json!({ "type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message })
        });
        let conditions: Vec<_> =
            [json!({ "type": "Other", "status": "False" })].into_iter().chain(ours).collect();
        let pod = json!({ "metadata": { "resourceVersion": version }, "status": { "conditions": conditions } });
        self.see(&uid(), Sighting::of(&pod.to_string()).unwrap());
    }

    fn mark(&mut self, message: &str) {
        let pod = PodRef { namespace: "ns".into(), name: "p".into(), uid: uid() };
        self.want(pod, Condition::unscheduled(WaitReason::Unschedulable, message.into()));
    }

    /// Makes the next write, and returns its version and message.
    fn write(&mut self, response: Result<Success, Failure>) -> Option<String> {
        let write = self.take()?;
        let summary = format!("{} {}", write.version, write.condition.message);
        self.settle(write, response);
        Some(summary)
    }
}

fn written(version: &str) -> Result<Success, Failure> {
    let body = json!({ "metadata": { "resourceVersion": version } }).to_string().into();
    Ok(Success { code: 200, body })
}

fn failed(code: u16) -> Result<Success, Failure> {
    Err(Failure::Status { code, message: String::new() })
}

fn waiting_pod(message: Option<&str>) -> Conditions {
    let mut conditions = Conditions::default();
    conditions.show("1", message);
    conditions
}

#[test]
fn the_latest_condition_wins_and_is_retried() {
    let mut conditions = waiting_pod(None);
    conditions.mark("a");
    conditions.mark("b");
    assert_eq!(conditions.write(failed(500)).unwrap(), "1 b");
    assert_eq!(conditions.write(written("2")).unwrap(), "1 b");
    conditions.show("2", Some("b"));
    assert!(!conditions.has_work());
}

#[test]
fn a_condition_that_the_pod_has_is_not_written() {
    let mut conditions = waiting_pod(Some("a"));
    conditions.mark("a");
    assert!(!conditions.has_work());
}

#[test]
fn a_change_back_is_written_although_the_watch_lags() {
    let mut conditions = waiting_pod(Some("a"));
    conditions.mark("b");
    conditions.write(written("2"));
    conditions.mark("a");
    assert!(!conditions.has_work());
    conditions.show("2", Some("b"));
    assert_eq!(conditions.write(written("3")).unwrap(), "2 a");
}

#[test]
fn a_conflict_waits_for_a_newer_sighting() {
    let mut conditions = waiting_pod(None);
    conditions.mark("a");
    conditions.write(failed(409));
    conditions.show("1", None);
    assert!(!conditions.has_work());
    conditions.show("2", None);
    assert_eq!(conditions.write(written("3")).unwrap(), "2 a");
}

#[test]
fn a_write_that_alters_nothing_does_not_block_the_next() {
    let mut conditions = waiting_pod(None);
    conditions.mark("a");
    conditions.write(written("1"));
    conditions.mark("b");
    assert_eq!(conditions.write(written("2")).unwrap(), "1 b");
}

#[test]
fn a_bind_ends_the_retries() {
    let mut conditions = waiting_pod(None);
    conditions.mark("a");
    let write = conditions.take().unwrap();
    conditions.withdraw(&uid());
    conditions.settle(write, failed(500));
    assert!(!conditions.has_work());
}

#[test]
fn nothing_is_kept_of_a_pod_that_is_gone() {
    let vanish = |conditions: &mut Conditions| {
        conditions.start_list();
        conditions.finish_list();
    };
    for leave in [vanish, |conditions: &mut Conditions| conditions.forget(&uid())] {
        let mut conditions = waiting_pod(None);
        conditions.mark("a");
        leave(&mut conditions);
        conditions.mark("b");
        assert!(conditions.pods.is_empty() && !conditions.has_work());
    }
}

#[test]
fn a_patch_has_preconditions_and_a_time_only_for_a_transition() {
    for (present, is_transition) in [(None, true), (Some("a"), false)] {
        let mut conditions = waiting_pod(present);
        conditions.mark("b");
        let request = Conditions::request(&conditions.take().unwrap()).unwrap();
        let patch: Value = serde_json::from_slice(request.body()).unwrap();
        assert_eq!(patch["metadata"], json!({ "uid": "u", "resourceVersion": "1" }));
        let time = patch["status"]["conditions"][0].get("lastTransitionTime");
        assert_eq!(time.is_some(), is_transition);
    }
}
