//! Nodes.

use super::constraints::taint_effect;
use super::preferences::PREFER_NO_SCHEDULE;
use super::quantity::{self, model_name};
use super::selector::sorted;
use super::{Decoder, Unidentified, identifier, json, raw};
use crate::model::{Node, Resources, Taint, Text};

impl Decoder {
    /// Needs the node's UID and name. If anything else cannot be decoded, the node offers no room and has a warning.
    pub fn node(&mut self, json: &str) -> Result<Node, Unidentified> {
        json::decode::<raw::Node<'_>, _>(json, |node, fault| self.convert_node(&node, fault))
    }

    fn convert_node(
        &mut self,
        node: &raw::Node,
        fault: Option<Text>,
    ) -> Result<Node, Unidentified> {
        let raw::Node { metadata, spec, status } = node;
        let (allocatable, warnings) = match fault {
            Some(cause) => {
                let warning = format!("the node cannot be read, so it offers no room: {cause}");
                (Resources::default(), vec![warning.into()])
            }
            None => self.allocatable(&status.allocatable),
        };
        Ok(Node {
            uid: identifier("uid", &metadata.uid)?.into(),
            name: self.names.share(identifier("name", &metadata.name)?).into(),
            labels: self.labels(&metadata.labels),
            allocatable,
            cordoned: spec.unschedulable,
            taints: spec.taints.iter().filter_map(|taint| self.taint(taint)).collect(),
            soft_taints: (spec.taints.iter().filter(|it| it.effect == PREFER_NO_SCHEDULE))
                .map(|it| (self.shared(&it.key), self.shared(&it.value)))
                .collect(),
            features: sorted(status.declared_features.iter().map(|name| self.names.share(name))),
            warnings,
        })
    }

    fn allocatable(&mut self, listed: &raw::ResourceList<'_>) -> (Resources, Vec<Text>) {
        let (mut amounts, mut warnings) = (Vec::new(), Vec::new());
        for (resource, quantity) in listed {
            match quantity::read(resource, quantity.as_str()) {
                Ok((_, amount)) => amounts.push((self.names.share(model_name(resource)), amount)),
                Err(cause) => warnings.push(Text::message(format_args!(
                    "status.allocatable: {cause}, so the node offers none of it"
                ))),
            }
        }
        (amounts.into_iter().collect(), warnings)
    }

    fn taint(&mut self, taint: &raw::Taint<'_>) -> Option<Taint> {
        let effect = taint_effect(&taint.effect)?;
        Some(Taint { key: self.shared(&taint.key), value: self.shared(&taint.value), effect })
    }
}
