//! Whether a pod asks for gang scheduling.

use super::json::{self, Caseless, Str};
use super::quantity::parse_quantity;
use super::raw::{PodAnnotations, ResourceList};

pub(super) enum Gang {
    /// Its pods may run one by one if they cannot all run together.
    Soft,
    /// Its pods run together or not at all.
    Hard,
}

/// The error says why the task groups are invalid. To YuniKorn, that too means no gang.
pub(super) fn read(annotations: &PodAnnotations<'_>) -> Result<Option<Gang>, String> {
    let groups: Vec<Caseless<'_>> =
        annotations.task_groups.given().map_or(Ok(Vec::new()), json::parse)?;
    groups.iter().try_for_each(check_group)?;
    let mut parameters = annotations.policy_parameters.split_whitespace();
    let gang = match parameters.rfind(|parameter| parameter.starts_with("gangSchedulingStyle=")) {
        Some("gangSchedulingStyle=Hard") => Gang::Hard,
        _ => Gang::Soft,
    };
    Ok((!groups.is_empty()).then_some(gang))
}

fn check_group(group: &Caseless<'_>) -> Result<(), String> {
    let name = group.get::<Str<'_>>("name")?;
    let has_members = group.get::<i32>("minMember")? > 0;
    let resources = group.get::<Option<ResourceList<'_>>>("minResource")?;
    let Some(resources) = resources.filter(|_| has_members && !name.is_empty()) else {
        return Err("each group needs a name, a positive minMember and a minResource".into());
    };
    let lists = |resource| resources.contains_key::<str>(resource);
    if lists("pods") || (lists("cpu") && lists("vcore")) {
        return Err(format!("group `{name}` lists `pods`, or both `cpu` and `vcore`"));
    }
    for (resource, quantity) in &resources {
        let quantity = quantity.as_str();
        parse_quantity(resource, quantity)
            .map_err(|error| format!("group `{name}`: {resource} `{quantity}` {error}"))?;
    }
    Ok(())
}
