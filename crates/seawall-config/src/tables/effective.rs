//! Settings as keys and values.

use std::borrow::Cow;

use seawall::fleet::Store;
use seawall::{BalancerSettings, PipelineSettings, Policy, Stage, StageSource};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::keys::{Block, Setting, SettingValue};
use crate::tables;
use crate::tables::store::stores_of;

/// The effective settings of one policy, under the keys that a file would use.
///
/// It serialises as `{"policy": …, "settings": {…}}`, with `-ms` added to the keys of durations.
///
/// ```
/// use seawall::Pipeline;
/// use seawall_config::{EffectiveSettings, SettingValue};
///
/// let retry = EffectiveSettings::of(&Pipeline::standard("orders").policies()[1]);
/// assert_eq!(retry.policy(), "retry");
/// assert_eq!(retry.get("max-attempts"), Some(&SettingValue::Number(3.0)));
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct EffectiveSettings {
    policy: &'static str,
    label: Option<String>,
    group: Option<String>,
    settings: Vec<Setting>,
}

impl EffectiveSettings {
    /// What a running policy is set to now. A gate of the user's has no keys.
    pub fn of(policy: &Policy) -> Self {
        Self::of_stage(&policy.into())
    }

    /// What a stage would be built with.
    pub fn of_stage(stage: &Stage) -> Self {
        Self::with_written(stage, &Block::default())
    }

    /// What is compared to see whether a pipeline has changed. It includes the stores and the
    /// balancer, because their keys leave out what may be secret.
    pub(crate) fn of_pipeline(
        settings: &PipelineSettings,
    ) -> (Vec<Self>, Vec<Store>, Option<BalancerSettings>) {
        let stages = settings.get_stages().iter().map(Self::of_stage);
        (stages.collect(), stores_of(settings), balancer_of(settings))
    }

    pub(crate) fn with_written(stage: &Stage, block: &Block) -> Self {
        let source: StageSource = tables::settings_of(stage.source());
        let settings = tables::ALL
            .iter()
            .find_map(|table| table.show(&source, block));
        let (policy, settings) = (tables::name_of(&source), settings.unwrap_or_default());
        let label = stage.label().map(str::to_owned);
        Self {
            policy,
            label,
            group: stage.group().map(str::to_owned),
            settings,
        }
    }

    /// The policy's key in a file, such as `circuit-breaker`.
    pub fn policy(&self) -> &'static str {
        self.policy
    }

    /// The stage's label, if it has one.
    pub fn label(&self) -> Option<&str> {
        self.label.as_deref()
    }

    /// The [group](Stage::grouped) whose pipelines have this policy in common, if there is one.
    pub fn group(&self) -> Option<&str> {
        self.group.as_deref()
    }

    /// Every setting that plays a part, in the order of the reference.
    pub fn settings(&self) -> &[Setting] {
        &self.settings
    }

    /// The value of one key.
    pub fn get(&self, key: &str) -> Option<&SettingValue> {
        let setting = self.settings.iter().find(|setting| setting.key() == key);
        setting.map(Setting::value)
    }
}

pub(crate) fn balancer_of(settings: &PipelineSettings) -> Option<BalancerSettings> {
    settings
        .get_stages()
        .iter()
        .find_map(|stage| match stage.source() {
            StageSource::Balancer(balancer) => Some(balancer.clone()),
            _ => None,
        })
}

/// Serialises as a map.
pub(crate) struct Settings<'a>(pub &'a [Setting]);

impl Serialize for Settings<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|setting| {
            let key = match setting.is_duration {
                true => Cow::Owned([setting.key(), "-ms"].concat()),
                false => Cow::Borrowed(setting.key()),
            };
            (key, setting.value())
        }))
    }
}

impl Serialize for EffectiveSettings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("policy", self.policy)?;
        if let Some(label) = &self.label {
            map.serialize_entry("label", label)?;
        }
        if let Some(group) = &self.group {
            map.serialize_entry("group", group)?;
        }
        map.serialize_entry("settings", &Settings(&self.settings))?;
        map.end()
    }
}
