# The portal, invitations, and the page behind a message's link.

## Invitations and confirmations

invitation-subject = Your link to your room's page
invitation-instructions = Open this on your phone to see your room and choose your alerts. It works once, until { $until }, and is for you alone.
invitation-link = Log in
confirmation-subject = Confirm your address
confirmation-text = Someone has asked for their room's alerts to go to this address. If that was not you, do nothing.
confirmation-link = Confirm

## The page behind a message's link

link-raised = { $place }, since { $time }
link-taken = Acknowledged by { $who }.
link-done = Acknowledged.
link-ended = This alert has ended.
link-paused = Paused until { $time }.
link-pause = Pause for { $hours } h
link-expired = This link is no longer valid.
link-refused = That cannot be done now.

## The ready alerts, and how often one would have been raised

profile-my-too-warm = Too warm
profile-my-too-cold = Too cold
profile-my-stuffy = Stuffy
profile-my-damp = Damp
profile-my-window-in-rain = Window open in the rain
preview-week =
    { $count ->
        [0] It would not have told you in the last week.
        [one] It would have told you once in the last week.
       *[other] It would have told you { $count } times in the last week.
    }

## What a boolean's values are called. A declared attribute can be added in the same way.

state-open-yes = open
state-open-no = closed
state-occupied-yes = someone there
state-occupied-no = nobody there
state-raining-yes = raining
state-raining-no = dry
state-flood-yes = wet
state-flood-no = dry

## The portal. The browser fills in these variables, so they cannot choose a plural.

portal-label-open = window or door
portal-label-occupied = presence
portal-label-raining = weather
portal-pages = Pages
portal-room = My room
portal-alerts = Alerts
portal-settings = Settings
portal-outage = No connection. Values are hidden until it is back.
portal-saved = Saved.
portal-save = Save
portal-remove = Remove
portal-error = That did not work. Please try again.
portal-error-invalid = That value is not possible.
portal-error-refused = That is no longer possible.
portal-error-full = You have as many alerts as are allowed. Remove one first.
portal-error-unsaved = That is in force, but could not be saved, so it may be lost. Please tell the caretaker.
portal-error-often = Too many requests. Please try again later.
portal-error-large = There are too many readings to try this on the last week.
portal-error-link = This link has been used, has expired, or is not valid yet.
portal-welcome = Welcome
portal-invited = This link works once, and keeps this device logged in.
portal-log-in = Log in on this device
portal-logged-out = To log in you need a link. The building's office can give you one.
portal-paste = Paste your link here
portal-continue = Continue
portal-your-address = Your e-mail address
portal-ask-link = Send me a new link
portal-asked-link = If we know that address, a link is on its way.
portal-confirm = Send my alerts to this address
portal-confirmed = Your address is confirmed.
portal-raised = Needs attention
portal-all-well = No alerts right now.
portal-since = since { $time }
portal-acknowledge = Acknowledge
portal-acknowledged = Acknowledged
portal-shared = Shared places
portal-no-sensors = There are no sensors here yet.
portal-omitted = Further sensors that are not shown: { $count }
portal-measured = Measured { $ago }
portal-silent = No recent reading
portal-no-value = no value
portal-history = History
portal-day = Last day
portal-week = Last week
portal-no-history = Nothing has been recorded yet.
portal-chart = { $name } since { $time }, from { $lowest } to { $highest }
portal-ready = Ready to switch on
portal-own = Your own alerts
portal-office = Set by the building's office
portal-always-on = Cannot be paused
portal-paused = Paused until { $time }
portal-resume = Resume
portal-holiday = Going away?
portal-back-on = Pause my alerts until
portal-pause = Pause
portal-unreached = Your alerts reach you nowhere yet. Choose how under Settings.
portal-compose = New alert
portal-where = Where
portal-what = What
portal-when = When it is
portal-above = above
portal-below = below
portal-limit = Limit
portal-lasting = For how long
portal-at-once = at once
portal-for = for { $time }
portal-hours = Time of day
portal-hours-always = at any time
portal-hours-day = by day (7–22)
portal-hours-night = at night (22–7)
portal-in-rain = only while it rains
portal-name = Name (optional)
portal-name-taken = You have an alert of that name. Choose another.
portal-reach = How you are reached
portal-push = Notifications on this device
portal-push-missing = This browser has no notifications. On an iPhone, first add this page to the home screen.
portal-push-failed = Notifications could not be switched on. Check that the browser allows them for this page.
portal-push-unknown = The building does not send to this browser's notification service.
portal-email = E-mail to { $address }
portal-webhook = Chat or app set up by the office
portal-urgent = Urgent alerts come even if e-mail or chat is off, and during quiet hours.
portal-other-address = Another e-mail address
portal-send-confirmation = Send a confirmation
portal-unconfirmed = Open the link that was sent to { $address }.
portal-remove-address = Remove my address
portal-quiet = Quiet hours
portal-from = From
portal-to = To
portal-display = Language and units
portal-language = Language
portal-units = Units
portal-metric = Metric (°C)
portal-imperial = Imperial (°F)
portal-devices = Devices that are logged in
portal-device = A browser
portal-this-device = This device
portal-log-out = Log out
