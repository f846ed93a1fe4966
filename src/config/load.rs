//! The configuration file as a whole.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml::de::DeTable;

use super::email::EmailSettings;
use super::except::Calendars;
use super::gateway::{self, GatewayTable, Patterns, Quota};
use super::profile::ProfileReader;
use super::profile_files::{Collector, ProfileFiles};
use super::revision::Revision;
use super::source_brokers::{SourceEndpoint, source_broker};
use super::split::split;
use super::{BrokerSettings, MqttSettings, WebSettings};
use super::{Document, Problems, Stamp, Table};
use super::{HomeAssistantSettings, Webhooks};
use crate::decode::{ReadOptions, SensorEntry, Source};
use crate::event::Schema;
use crate::gateway::Settings;
use crate::locale::Catalogue;
use crate::profile::Occupants;
use crate::sources::{self, Device, SilenceLimits, Sources};
use crate::table::{Inputs, read_text};

/// All that the operator has set, apart from the profiles.
#[derive(Clone, Debug)]
pub struct Config {
    pub file: PathBuf,
    pub inputs: Inputs,
    pub gateway: Settings,
    pub state_dir: PathBuf,
    pub profile_patterns: Patterns,
    pub quota: Quota,
    pub occupants: Occupants,
    pub mqtt: MqttSettings,
    pub broker: BrokerSettings,
    pub web: Option<WebSettings>,
    pub portal: Option<super::PortalSettings>,
    pub sources: Vec<Source>,
    /// The device of each wired source, in the same order.
    pub devices: Vec<Device>,
    /// The brokers of the sources that do not use the gateway's own.
    pub source_brokers: Vec<SourceEndpoint>,
    pub sensors: Vec<SensorEntry>,
    pub recording: ReadOptions,
    pub archive: crate::archive::Settings,
    pub webhooks: Webhooks,
    pub email: Option<Arc<EmailSettings>>,
    pub influxdb: Option<super::InfluxSettings>,
    pub heartbeat: Option<super::HeartbeatSettings>,
    pub catalogue: Arc<Catalogue>,
    pub federation: crate::federation::Settings,
    pub links: Vec<super::Link>,
    pub home_assistant: Option<HomeAssistantSettings>,
}

/// A configuration with no errors.
#[derive(Debug)]
pub struct Loaded {
    pub config: Config,
    pub files: ProfileFiles,
    pub warnings: Problems,
    /// The files' stamp from just before they were read, so that an edit made meanwhile still
    /// causes a reload.
    pub stamp: Stamp,
}

/// What a load takes from elsewhere than the files.
#[derive(Clone, Copy, Default)]
struct Basis<'a> {
    /// The attributes of a running gateway, which keep their numbers.
    running: Option<&'a Schema>,
    /// Its profiles, whose tables need not be read again.
    earlier: Option<&'a Revision>,
    /// Files to read in place of those that `occupants` names.
    occupant_files: Option<&'a [PathBuf]>,
}

impl Config {
    /// Reads a configuration and the profile files that it names.
    pub fn load(file: &Path) -> Result<Loaded, Problems> {
        Config::load_on(file, Basis::default())
    }

    /// The same for a running gateway, whose attributes keep their numbers.
    pub fn reload(file: &Path, schema: &Schema, earlier: &Revision) -> Result<Loaded, Problems> {
        let (running, earlier) = (Some(schema), Some(earlier));
        Config::load_on(file, Basis { running, earlier, occupant_files: None })
    }

    /// Like [`Config::load`], as if `occupants` named these files.
    pub fn load_with_occupants(file: &Path, occupants: &[PathBuf]) -> Result<Loaded, Problems> {
        Config::load_on(file, Basis { occupant_files: Some(occupants), ..Basis::default() })
    }

    fn load_on(file: &Path, basis: Basis) -> Result<Loaded, Problems> {
        let mut problems = Problems::default();
        let stamp = Stamp::default().and(&[file]);
        Config::parse_stamped(file, &read_text(file, &mut problems).ok_or(problems)?, stamp, basis)
    }

    /// Like [`Config::load`], for text that stands for the contents of `file`.
    pub fn parse(file: &Path, text: &str) -> Result<Loaded, Problems> {
        Config::parse_for(file, text, None)
    }

    /// The same for a gateway that may be `running`, whose attributes then keep their numbers.
    pub fn parse_for(
        file: &Path,
        text: &str,
        running: Option<&Schema>,
    ) -> Result<Loaded, Problems> {
        Config::parse_stamped(file, text, Stamp::default(), Basis { running, ..Basis::default() })
    }

    fn parse_stamped(
        file: &Path,
        text: &str,
        mut stamp: Stamp,
        basis: Basis,
    ) -> Result<Loaded, Problems> {
        let (parts, mut problems, mut in_profiles) =
            (split(text), Problems::default(), Problems::default());
        let read = Document::new(file, &parts.rest).read(&mut problems, |root| {
            let mut config = Config::read(file, root, basis);
            let calendars = Calendars::new(config.gateway.timezone.clone(), config.inputs.clone());
            let included = config.inputs.stamp_with(Stamp::default());
            let digest = parts.digest_of_rest(text, included.digest());
            let known = basis.earlier.map(Revision::known_tables).unwrap_or_default();
            let mut collector = Collector::new(config.profile_reader(), calendars, digest, known);
            collector.read_parts(root, text, &parts, &mut in_profiles);
            match config.profile_patterns.files() {
                Ok(files) => {
                    stamp = stamp.and(&files);
                    let others = files.iter().filter(|other| !is_same_file(other, file));
                    others.for_each(|other| collector.read_file(other, &mut in_profiles));
                }
                Err(error) => root.error("gateway", error),
            }
            let files;
            (files, config.inputs) = collector.finish();
            stamp = config.inputs.stamp_with(stamp);
            let Config { webhooks, occupants, .. } = &config;
            super::webhook::warn_of_unknown_occupants(root, webhooks, occupants, &files.profiles);
            super::translations::warn_of_missing_languages(root, &config.catalogue, occupants);
            (config, files)
        });
        problems.0.append(&mut in_profiles.0);
        problems
            .0
            .sort_by_key(|problem| (problem.file != file, problem.file.clone(), problem.line));
        match read.filter(|_| !problems.has_errors()) {
            Some((config, files)) => Ok(Loaded { config, files, warnings: problems, stamp }),
            None => Err(problems),
        }
    }

    fn read(file: &Path, root: &mut Table, basis: Basis) -> Config {
        let GatewayTable {
            catalogue,
            settings,
            state_dir,
            patterns,
            quota,
            occupant_files,
            sensor_files,
        } = gateway::gateway(root, basis.running);
        let (mqtt, mut source_brokers) = (super::mqtt(root, &settings.id), Vec::new());
        let broker_of = |table: &mut Table| source_broker(table, &mqtt, &mut source_brokers);
        let sensors = super::sensor::sensors(root, &sensor_files);
        let limits = SilenceLimits::new(settings.stale_after, &sensors);
        let Sources { sources, devices } =
            sources::sources(root, &settings.schema, limits, broker_of);
        let archive = super::archive::archive(root, mqtt.outbox_limit as u64);
        Config {
            file: file.to_owned(),
            state_dir,
            profile_patterns: patterns,
            quota,
            occupants: super::occupant::occupants(
                root,
                basis.occupant_files.unwrap_or(&occupant_files),
            ),
            archive,
            influxdb: root
                .table("influxdb", |it| super::influxdb::influxdb(it, &archive))
                .flatten(),
            mqtt,
            broker: super::broker(root),
            web: super::web(root),
            portal: super::portal::portal(root),
            sources,
            devices,
            source_brokers,
            recording: super::recording(root, &settings.schema, &sensors),
            sensors,
            webhooks: super::webhook::webhooks(root),
            email: root.table("email", super::email::email).flatten().map(Arc::new),
            heartbeat: root.table("heartbeat", super::heartbeat::heartbeat).flatten(),
            catalogue: Arc::new(catalogue),
            home_assistant: super::home_assistant::home_assistant(root),
            federation: super::federation::federation(root),
            links: super::federation::links(root, &settings.id),
            gateway: settings,
            inputs: root.take_inputs(),
        }
    }

    /// Takes over the settings of `new` that can change while the gateway runs, and returns the
    /// names of changed ones that need a restart. If a setting that profiles depend on has changed,
    /// nothing is taken over, and the error names that setting.
    pub fn adopt(&mut self, new: Config) -> Result<Vec<&'static str>, &'static str> {
        let Config {
            file: _,
            inputs: _,
            gateway,
            state_dir,
            profile_patterns,
            quota,
            occupants,
            mqtt,
            broker,
            web,
            portal,
            sources,
            devices,
            source_brokers,
            sensors,
            recording,
            archive,
            webhooks,
            email,
            heartbeat,
            influxdb,
            catalogue,
            home_assistant,
            federation,
            links,
        } = new;
        if let Some(setting) = self.gateway.refusal_of(&gateway) {
            return Err(setting);
        }
        if gateway.schema != self.gateway.schema {
            self.gateway.schema = gateway.schema;
        }
        (self.profile_patterns, self.quota, self.occupants) = (profile_patterns, quota, occupants);
        (self.sources, self.devices, self.source_brokers) = (sources, devices, source_brokers);
        (self.sensors, self.recording, self.archive) = (sensors, recording, archive);
        (self.webhooks, self.home_assistant) = (webhooks, home_assistant);
        (self.email, self.catalogue) = (email, catalogue);
        (self.heartbeat, self.influxdb) = (heartbeat, influxdb);
        self.federation.share = federation.share;
        let fixed = [
            (gateway.timezone != self.gateway.timezone, "`timezone` under [gateway]"),
            (gateway.stale_after != self.gateway.stale_after, "`stale_after` under [gateway]"),
            (state_dir != self.state_dir, "`state_dir` under [gateway]"),
            (mqtt != self.mqtt, "[mqtt]"),
            (broker != self.broker, "[broker]"),
            (web != self.web, "[web]"),
            (portal != self.portal, "[portal]"),
            (federation.strategy != self.federation.strategy, "`strategy` under [federation]"),
            (links != self.links, "[[link]]"),
        ];
        Ok(fixed.into_iter().filter_map(|(differs, setting)| differs.then_some(setting)).collect())
    }

    /// The MQTT filters that the sources need at one of their brokers, or at the gateway's own.
    pub fn source_filters(&self, broker: Option<&str>) -> Vec<String> {
        let mut sources = self.all_sources();
        sources.retain(|source| source.broker.as_deref() == broker);
        crate::decode::filters(&sources)
    }

    /// The configured sources, followed by the built-in one on `PREFIX/in/SENSOR`.
    pub fn all_sources(&self) -> Vec<Source> {
        self.sources.iter().cloned().chain([Source::inbox(&self.mqtt.prefix)]).collect()
    }

    pub fn profile_reader(&self) -> ProfileReader<'_> {
        ProfileReader::new(&self.gateway.schema, &self.gateway.id, &self.occupants)
    }

    /// The attributes of a file, whatever else is wrong with it. A scan needs them while it writes
    /// the very sheet that the file names.
    pub fn schema_of(file: &Path) -> Option<Schema> {
        let mut ignored = Problems::default();
        let rest = split(&read_text(file, &mut ignored)?).rest;
        Document::new(file, &rest).read(&mut ignored, gateway::schema)
    }

    /// Where the gateway of this file keeps its state. This works even if the file has errors,
    /// because `eaves status` must still reach the running gateway to show them.
    pub fn state_dir_of(file: &Path) -> Result<PathBuf, Problems> {
        let mut problems = Problems::default();
        let rest = split(&read_text(file, &mut problems).ok_or(problems)?).rest;
        let (root, _) = DeTable::parse_recoverable(&rest);
        let named =
            || root.get_ref().get("gateway")?.get_ref().get("state_dir")?.get_ref().as_str();
        let directory = file.parent().unwrap_or(Path::new(""));
        Ok(named()
            .map_or_else(|| gateway::default_state_dir(directory), |named| directory.join(named)))
    }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a.file_name() == b.file_name() && a.canonicalize().ok() == b.canonicalize().ok()
}
