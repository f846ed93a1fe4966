# German, written by a language model and not checked by a native speaker.

language-name = Deutsch

## Values and times

decimal-mark = ,
value-yes = ja
value-no = nein
format-time = %H:%M
format-date-time = %-d.%-m. %H:%M

## Attributes

attribute-temperature = Temperatur
attribute-humidity = Luftfeuchte
attribute-pressure = Luftdruck
attribute-co2 = CO₂
attribute-wind_speed = Windgeschwindigkeit
attribute-illuminance = Helligkeit
attribute-battery = Batteriestand
attribute-rain_total = Regen insgesamt
attribute-rain = Regen
attribute-rain_rate = Regenstärke
attribute-rain_1h = Regen der letzten Stunde
attribute-rain_24h = Regen der letzten 24 Stunden
attribute-setpoint = Sollwert
attribute-raining = Regen
    .true = meldet Regen
    .false = ist trocken
attribute-open = offen
    .true = ist offen
    .false = ist geschlossen
attribute-occupied = belegt
    .true = erkennt eine Person
    .false = erkennt niemanden
attribute-online = erreichbar
    .true = ist erreichbar
    .false = meldet sich nicht mehr
attribute-faulty = gestört
    .true = ist gestört
    .false = ist in Ordnung
attribute-flood = Wasseraustritt
    .true = meldet einen Wasseraustritt
    .false = ist trocken

## Notifications

notification-raised = { $title }: { $statement }.
notification-reminder = { $title } (Erinnerung): { $statement }.
notification-escalated = { $title } (weitergeleitet): { $statement }.
notification-acknowledged = { $title } (quittiert): { $statement }.
notification-cleared = { $title } (behoben): { $statement }.
notification-lapsed = { $title } (nicht mehr überwacht): { $statement }.
place-in-zone = { $sensor } in { $zone }
place-at-gateway = { $place } bei { $gateway }
statement = { $place } { $facts }
facts-and = { $first } und { $last }
fact-reports = meldet { $reading }
fact-reading = { $attribute } { $value }
fact-true = meldet { $attribute }: ja
fact-false = meldet { $attribute }: nein
lapse-silent = { $place } meldet sich nicht mehr
lapse-stale = { $place }, weil sich ein benötigter Sensor nicht mehr meldet
lapse-fault = { $place }, weil ein benötigter Wert fehlerhaft ist
lapse-schedule = { $place }, weil die Überwachungszeit vorbei ist
lapse-paused = { $place }, weil die Meldung pausiert ist
lapse-silenced = { $place }, weil die Meldung wegen Wartung stummgeschaltet ist
lapse-removed = { $place }, weil das Profil oder der Sensor geändert oder entfernt wurde

not-taken = Niemand hat die Meldung quittiert.
taken = Übernommen von { $by }.
taken-with-note = Übernommen von { $by }: { $note }
no-value = unbekannt
no-zone = keine Zone
trouble = Gateway { $gateway } meldet { trouble-kind } (auf Englisch: { $trouble })
trouble-over = Gateway { $gateway } meldet { trouble-kind } als behoben (auf Englisch: { $trouble })
trouble-kind = { $kind ->
    [broker] eine Störung bei einem Broker
    [source] eine Störung bei einer Messwertquelle
    [link] eine Störung der Verbindung zu einem anderen Gateway
    [storage] eine Störung beim Speichern von Daten
    [configuration] ein Problem mit seiner Konfiguration
    [delivery] eine Störung beim Zustellen von Nachrichten
    [export] eine Störung beim Weitergeben von Messwerten
    [heartbeat] eine Störung beim Senden seines Lebenszeichens
   *[unknown] eine Störung
}

## Outages

cause-broker = Der Broker { $name }
cause-bridge = Die Bridge { $name }
cause-port = Der Anschluss { $name }
cause-bus = Der Bus { $name }
cause-device = Das Gerät { $name }
cause-link = Die Verbindung zu { $name }
sensors-behind = { $count ->
    [one] { $count } Sensor hängt daran
   *[other] { $count } Sensoren hängen daran
}
outage-down = { $cause } ist ausgefallen; { sensors-behind }.
outage-still-down = { $cause } ist weiterhin ausgefallen; { sensors-behind }.
outage-back = { $cause } funktioniert wieder; { sensors-behind }.
outage-lapsed = { $cause } wird nicht mehr überwacht.

## Summaries and buttons

summary-count = { $count ->
    [one] { $count } Meldung
   *[other] { $count } Meldungen
}
summary-title = { $gateway }: { summary-count }
digest-title = { $gateway }: Tagesübersicht, { summary-count }
title-with-raised = { $title }, { $raised } offen
summary-last-of = (die letzte von { $count })
summary-more = … und { $count } weitere, davon { $raised } offen
button-acknowledge = Quittieren
button-pause = Eine Stunde pausieren
button-either = Quittieren oder pausieren
test-message = Dies ist ein Test von { $gateway }. Meldungen für { $occupant } kommen hier an.
