//! TOML into the gateway's types, with every error located.

mod broker;
mod federation;
mod gateway;
mod home_assistant;
mod load;
mod mqtt;
mod problem;
mod profile;
mod profile_files;
mod sensor;
mod source;
mod source_fields;
mod source_modbus;
mod source_wired;
mod split;
mod stamp;
mod table;
mod web;
mod webhook;

pub use broker::{BrokerSettings, ServerTls, broker};
pub use federation::Link;
pub use gateway::{Patterns, Quota, host_name};
pub use home_assistant::{HomeAssistantSettings, ProfilePattern};
pub use load::{Config, Loaded};
pub use mqtt::{ClientTls, Endpoint, Identity, MqttSettings, Secret, endpoint, mqtt, secret};
pub use problem::{Problem, Problems, Severity};
pub use profile::ProfileReader;
pub use profile_files::ProfileFiles;
pub use sensor::sensors;
pub use source::sources;
pub use source_fields::{fitting_unit, recording, sent_attribute};
pub use stamp::Stamp;
pub use table::{Document, Table};
pub use web::{WebSettings, web};
pub use webhook::{Hidden, Preset, Webhook, Webhooks};
