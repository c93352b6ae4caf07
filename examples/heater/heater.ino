// Holds a heater at the temperature of a knob, with the header that docs/tutorial-heater.md exports.
// It is tested on an emulated Uno, but has not yet run on a physical board.
#include "heater.h"

const int SENSOR_PIN = A0, KNOB_PIN = A1, HEATER_PIN = 9;
const float COOLEST = 30.0f, HOTTEST = 65.0f;  // setpoints, within what the step test covered
const unsigned long PERIOD_MS = (unsigned long)(1000 * HEATER_PERIOD + 0.5f);

heater_state controller;
unsigned long due;

// A TMP36. A short to ground would read as very cold and call for full power, so it counts as broken.
float temperature() {
  const float celsius = analogRead(SENSOR_PIN) * (500.0f / 1024.0f) - 50.0f;
  return celsius > -40.0f ? celsius : NAN;
}

void setup() {
  pinMode(HEATER_PIN, OUTPUT);
  while (heater_self_test() != 0) continue;  // a build that acts otherwise than Python never heats
  heater_reset(&controller);
  due = millis();
}

void loop() {
  if ((long)(millis() - due) < 0) return;
  due += PERIOD_MS;
  const float setpoint = COOLEST + (HOTTEST - COOLEST) * analogRead(KNOB_PIN) / 1023.0f;
  const float observation[HEATER_OBSERVATIONS] = {temperature(), setpoint};
  float power[HEATER_ACTIONS];
  heater_act(&controller, observation, power);  // 0 if the sensor is broken or the limit is passed
  analogWrite(HEATER_PIN, (int)(2.55f * power[0] + 0.5f));
}
