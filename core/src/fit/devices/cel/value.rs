//! The values of an expression. Those that come from the device are not copied.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::rc::Rc;

use semver::Version;

use crate::model::{Attribute, Quantity, SliceDevice, without_domain};

#[derive(Clone)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    String(Cow<'a, str>),
    Quantity(Quantity),
    Version(Rc<Version>),
    List(Rc<[Self]>),
    Map(Rc<[(Self, Self)]>),
    Optional(Option<Rc<Self>>),
    Device,
    /// `device.attributes` or `device.capacity`.
    Domains(Field),
    /// One domain of that.
    Domain(Field, Cow<'a, str>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Attributes,
    Capacity,
}

type Entries<'a> = Rc<[(Value<'a>, Value<'a>)]>;

impl<'a> Value<'a> {
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Double(_) => "double",
            Self::String(_) => "string",
            Self::Quantity(_) => "quantity",
            Self::Version(_) => "semver",
            Self::List(_) => "list",
            Self::Map(_) | Self::Domains(_) | Self::Domain(..) => "map",
            Self::Optional(_) => "optional",
            Self::Device => "device",
        }
    }

    /// The steps that it takes to copy it, or to go through it once.
    pub fn weight(&self) -> usize {
        match self {
            Self::String(text) | Self::Domain(_, text) => text.len() / 8,
            Self::List(items) => items.len(),
            Self::Map(entries) => entries.len(),
            _ => 0,
        }
    }

    /// `None` unless it is a map.
    pub fn entries(&self, device: &'a SliceDevice) -> Option<Entries<'a>> {
        let named = |(name, value): (&'a str, Self)| (Self::String(name.into()), value);
        match self {
            Self::Map(entries) => Some(entries.clone()),
            Self::Domains(field) => {
                let domains = BTreeSet::from_iter(names(device, *field).map(|(domain, _)| domain));
                Some(
                    domains
                        .into_iter()
                        .map(|it| named((it, Self::Domain(*field, it.into()))))
                        .collect(),
                )
            }
            Self::Domain(field, domain) => {
                let own = names(device, *field).filter(|(it, _)| it == domain);
                let entry =
                    |(domain, name)| Some((name, Self::look_up(device, *field, domain, name)?));
                Some(own.filter_map(entry).map(named).collect())
            }
            _ => None,
        }
    }

    pub fn look_up(
        device: &'a SliceDevice,
        field: Field,
        domain: &str,
        name: &str,
    ) -> Option<Self> {
        let is_it = |full: &str| split(full, device) == (domain, name);
        if field == Field::Capacity {
            let found = device.kind.capacities.iter().find(|it| is_it(it.name.as_str()));
            return found.map(|it| Self::Quantity(it.value));
        }
        Some(match device.attributes.iter().find(|(full, _)| is_it(full.as_str()))?.1 {
            Attribute::Int(it) => Self::Int(*it),
            Attribute::Bool(it) => Self::Bool(*it),
            Attribute::String(it) => Self::String(it.as_str().into()),
            Attribute::Version(it) => Self::Version(Version::parse(it.as_str()).ok()?.into()),
        })
    }
}

/// Each with its domain.
fn names(device: &SliceDevice, field: Field) -> impl Iterator<Item = (&str, &str)> {
    let attributes = device.attributes.keys().filter(move |_| field == Field::Attributes);
    let capacities = device.kind.capacities.iter().filter(move |_| field == Field::Capacity);
    attributes.chain(capacities.map(|it| &it.name)).map(|name| split(name.as_str(), device))
}

fn split<'a>(name: &'a str, device: &'a SliceDevice) -> (&'a str, &'a str) {
    let (driver, name) = (&device.kind.driver, without_domain(name, &device.kind.driver));
    name.split_once('/').unwrap_or((driver.as_str(), name))
}
