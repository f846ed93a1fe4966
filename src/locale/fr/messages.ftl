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
