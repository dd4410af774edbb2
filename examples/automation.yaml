# For Home Assistant's automations.yaml. The source in harken.toml is called kitchen.
- alias: Water left running
  triggers:
    - trigger: state
      entity_id: binary_sensor.harken_kitchen_running_water
      to: "on"
      for: "00:05:00"
  actions:
    - action: persistent_notification.create
      data:
        message: Water has been running in the kitchen for five minutes.

- alias: Ignore speech by day
  triggers:
    - trigger: time
      at: "07:00:00"
  actions:
    - action: switch.turn_off
      target:
        entity_id: switch.harken_kitchen_detect_speech
