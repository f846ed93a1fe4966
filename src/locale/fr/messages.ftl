# French, written by a language model and not checked by a native speaker.

language-name = Français

## Values and times

decimal-mark = ,
value-yes = oui
value-no = non
format-time = %H:%M
format-date-time = %d/%m %H:%M

## Attributes

attribute-temperature = température
attribute-humidity = humidité
attribute-pressure = pression
attribute-co2 = CO₂
attribute-wind_speed = vitesse du vent
attribute-illuminance = luminosité
attribute-battery = batterie
attribute-rain_total = pluie cumulée
attribute-rain = pluie
attribute-rain_rate = intensité de la pluie
attribute-rain_1h = pluie de la dernière heure
attribute-rain_24h = pluie des dernières 24 heures
attribute-setpoint = consigne
attribute-raining = pluie
    .true = signale de la pluie
    .false = est au sec
attribute-open = ouvert
    .true = est ouvert
    .false = est fermé
attribute-occupied = occupé
    .true = détecte une présence
    .false = ne détecte personne
attribute-online = en ligne
    .true = est en ligne
    .false = ne répond plus
attribute-faulty = défectueux
    .true = est défectueux
    .false = fonctionne
attribute-flood = fuite d’eau
    .true = signale une fuite d’eau
    .false = est au sec

## Notifications

notification-raised = { $title } : { $statement }.
notification-reminder = { $title } (rappel) : { $statement }.
notification-escalated = { $title } (escalade) : { $statement }.
notification-acknowledged = { $title } (pris en charge) : { $statement }.
notification-cleared = { $title } (terminé) : { $statement }.
notification-lapsed = { $title } (plus surveillé) : { $statement }.
place-in-zone = { $sensor } dans { $zone }
place-at-gateway = { $place } sur { $gateway }
statement = { $place } { $facts }
facts-and = { $first } et { $last }
fact-reports = indique { $reading }
fact-reading = { $attribute } { $value }
fact-true = indique { $attribute } : oui
fact-false = indique { $attribute } : non
lapse-silent = { $place } ne répond plus
lapse-stale = { $place }, car un capteur nécessaire ne répond plus
lapse-fault = { $place }, car une valeur nécessaire est erronée
lapse-schedule = { $place }, car sa plage horaire est terminée
lapse-paused = { $place }, car l’alerte est en pause
lapse-silenced = { $place }, car l’alerte est suspendue pour maintenance
lapse-removed = { $place }, car le profil ou le capteur a été modifié ou supprimé

not-taken = Personne ne l’a pris en charge.
taken = Pris en charge par { $by }.
taken-with-note = Pris en charge par { $by } : { $note }
no-value = inconnu
no-zone = aucune zone
trouble = la passerelle { $gateway } signale { trouble-kind } (en anglais : { $trouble })
trouble-over = la passerelle { $gateway } signale qu’{ trouble-kind } est résolu (en anglais : { $trouble })
trouble-kind = { $kind ->
    [broker] un problème avec un broker
    [source] un problème avec une source de mesures
    [link] un problème de liaison avec une autre passerelle
    [storage] un problème d’enregistrement des données
    [configuration] un problème de configuration
    [delivery] un problème de remise des messages
    [export] un problème de transmission des mesures
    [heartbeat] un problème d’envoi de son signal de vie
   *[unknown] un problème
}

## Outages

cause-broker = Le broker { $name }
cause-bridge = Le pont { $name }
cause-port = Le port { $name }
cause-bus = Le bus { $name }
cause-device = L’appareil { $name }
cause-link = La liaison avec { $name }
sensors-behind = { $count ->
    [one] { $count } capteur en dépend
   *[other] { $count } capteurs en dépendent
}
outage-down = { $cause } est en panne ; { sensors-behind }.
outage-still-down = { $cause } est toujours en panne ; { sensors-behind }.
outage-back = { $cause } fonctionne de nouveau ; { sensors-behind }.
outage-lapsed = { $cause } n’est plus sous surveillance.

## Summaries and buttons

summary-count = { $count ->
    [one] { $count } notification
   *[other] { $count } notifications
}
summary-title = { $gateway } : { summary-count }
digest-title = { $gateway } : résumé du jour, { summary-count }
title-with-raised = { $title }, { $raised } en cours
summary-last-of = (la dernière de { $count })
summary-more = … et { $count } de plus, dont { $raised } en cours
button-acknowledge = Prendre en charge
button-pause = Pause d’une heure
button-either = Prendre en charge ou mettre en pause
test-message = Ceci est un essai de { $gateway }. Les notifications pour { $occupant } arriveront ici.
