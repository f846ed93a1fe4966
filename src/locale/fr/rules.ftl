# The profiles that come with the gateway. A language model wrote this translation.

## Titles of those that `eaves init` writes, and of the ready-made rules

profile-sensor-silent = Capteur muet
profile-sensor-faulty = Capteur en défaut
profile-battery-low = Pile faible
profile-gateway-trouble = Problème de passerelle
profile-frost = Gel
profile-leak = Fuite d’eau
profile-mould = Risque de moisissures
profile-condensation = Condensation
profile-stuffy-air = Air confiné
profile-heating-with-window-open = Chauffage fenêtre ouverte
profile-off-setpoint = Écart à la consigne
profile-legionella = Risque de légionelles
profile-cold-store = Chambre froide
profile-stuck-sensor = Capteur bloqué

## The rules' messages. They have $sensor, $zone and the attributes that the English one names.

rule-leak = Eau : { $sensor } dans { $zone } est mouillé.
rule-mould = Risque de moisissures : { $zone } est resté humide trop longtemps. Aérez et chauffez.
rule-condensation = De l’eau peut se condenser dans { $zone } : l’humidité à { $sensor } est de { $humidity }.
rule-stuffy-air = L’air est confiné dans { $zone } : { $co2 } de CO₂.
rule-heating-with-window-open = Le chauffage fonctionne dans { $zone } alors que { $sensor } est ouvert.
rule-legionella = Risque de légionelles : { $sensor } dans { $zone } n’a pas été assez chaud depuis trop longtemps.
rule-stuck-sensor = { $sensor } dans { $zone } indique la même valeur depuis longtemps et est peut-être bloqué.
rule-ahu-fc1 = { $sensor } : la pression en gaine est trop basse, ventilateur à pleine vitesse. Vérifiez le ventilateur, son entraînement et les gaines.
rule-ahu-fc2 = { $sensor } : l’air mélangé est plus froid que l’air repris et l’air extérieur. Vérifiez ces trois capteurs.
rule-ahu-fc3 = { $sensor } : l’air mélangé est plus chaud que l’air repris et l’air extérieur. Vérifiez ces trois capteurs.
rule-ahu-fc4 = { $sensor } : la centrale passe sans cesse du chauffage au refroidissement. Vérifiez le réglage de ses boucles.
rule-ahu-fc5 = { $sensor } : en chauffage, l’air soufflé est plus froid que l’air mélangé. Vérifiez les deux vannes et les deux capteurs.
rule-ahu-fc6 = { $sensor } : la part d’air extérieur est loin de son minimum. Vérifiez les registres.
rule-ahu-fc7 = { $sensor } : l’air soufflé est trop froid, chauffage à fond. Vérifiez la vanne, la batterie et l’eau chaude.
rule-ahu-fc8 = { $sensor } : l’air soufflé et l’air mélangé diffèrent, les deux batteries étant à l’arrêt. Vérifiez les deux vannes et les deux capteurs.
rule-ahu-fc9 = { $sensor } : l’air extérieur est trop chaud pour refroidir à lui seul. Vérifiez le capteur extérieur et la vanne de froid.
rule-ahu-fc10 = { $sensor } : l’air mélangé et l’air extérieur diffèrent, registre grand ouvert. Vérifiez les registres et les deux capteurs.
rule-ahu-fc11 = { $sensor } : la centrale refroidit alors que l’air extérieur serait assez froid. Vérifiez la vanne de chauffage et les registres.
rule-ahu-fc12 = { $sensor } : l’air soufflé est plus chaud que l’air mélangé, chauffage à l’arrêt. Vérifiez les deux vannes et les deux capteurs.
rule-ahu-fc13 = { $sensor } : l’air soufflé est trop chaud, refroidissement à fond. Vérifiez la vanne, la batterie et l’eau glacée.
rule-ahu-fc14 = { $sensor } : l’air est refroidi, vanne de froid fermée. Vérifiez si cette vanne fuit.
rule-ahu-fc15 = { $sensor } : l’air est chauffé, vanne de chauffage fermée. Vérifiez si cette vanne fuit.
