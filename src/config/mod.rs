//! TOML into the gateway's types, with every error located.

mod archive;
mod broker;
mod conditions;
mod email;
mod escalate;
mod federation;
mod gateway;
mod heartbeat;
mod home_assistant;
mod lists;
mod load;
mod mqtt;
mod occupant;
mod portal;
mod preset;
mod profile;
mod profile_files;
mod recording;
mod scope;
mod sensor;
mod source_brokers;
mod split;
mod translations;
mod typo_warnings;
mod web;
mod webhook;

pub use broker::{BrokerSettings, ServerTls, broker};
pub use email::{EmailSettings, Encryption};
pub use federation::Link;
pub use gateway::{Patterns, Quota, host_name, timezone_named};
pub use heartbeat::HeartbeatSettings;
pub use home_assistant::{HomeAssistantSettings, ProfilePattern};
pub use load::{Config, Loaded};
pub use mqtt::{ClientTls, Endpoint, Identity, MqttSettings, Secret, endpoint, mqtt, secret};
pub use portal::PortalSettings;
pub use preset::{Hidden, Preset};
pub use profile::ProfileReader;
pub use profile_files::ProfileFiles;
pub use recording::recording;
pub use source_brokers::SourceEndpoint;
pub use web::{WebSettings, web};
pub use webhook::{USUAL_QUIET, Webhook, Webhooks};

pub use crate::table::{Document, Problem, Problems, Severity, Stamp, Table};
